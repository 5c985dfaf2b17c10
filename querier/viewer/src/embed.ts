// The `<annal-viewer>` element for host pages. It embeds the viewer in a frame, and supplies its tokens.

import type { HostMessage, TokenNeededMessage } from "./protocol";

/** The URL of `/ui`, resolved against this script's URL, `/ui/embed.js`. */
const VIEWER_URL = new URL("../ui", (document.currentScript as HTMLScriptElement).src);

/** After this timeout, a pending `getToken` call no longer blocks the next one. Its token is still used. */
const GET_TOKEN_TIMEOUT_MILLIS = 10_000;

/** The delay before reloading a frame whose page loaded without starting the viewer. It doubles on each attempt. */
const MIN_RELOAD_DELAY_MILLIS = 2000;
/** The longest reload delay. It also applies if a failed load fires no `load` event. */
const MAX_RELOAD_DELAY_MILLIS = 30_000;

const STYLE_SHEET = new CSSStyleSheet();
STYLE_SHEET.replaceSync(
  ":host{display:block;height:36rem;overflow:hidden}:host([hidden]){display:none}" +
    "iframe{display:block;width:100%;height:100%;border:0}",
);

/** The `<annal-viewer>` element. Its attributes, `getToken` and `renew` are public names. */
export class AnnalViewer extends HTMLElement {
  static observedAttributes = ["view", "theme", "accent", "label"];

  /** Returns a new token. Without `declare`, the field would overwrite a value set before this script ran. */
  declare getToken?: () => string | Promise<string>;

  readonly #frame = document.createElement("iframe");
  /** The sequence number of the latest `getToken` call. */
  #latestCallNumber = 0;
  /** Results of calls up to this number are discarded, because they may be for the previous customer. */
  #obsoleteCallNumber = 0;
  /** Whether the latest call has neither settled nor timed out. */
  #isCallPending = false;
  /** Whether the frame has sent no message since `#loadFrame`, as when it shows an error page. */
  #isFrameStarting = false;
  #reloadCount = 0;
  #reloadTimer: number | undefined;

  constructor() {
    super();
    const shadowRoot = this.attachShadow({ mode: "open" });
    shadowRoot.adoptedStyleSheets = [STYLE_SHEET];
    shadowRoot.append(this.#frame);
    this.#frame.title = "Audit log";
    this.#frame.allow = "clipboard-write";
    this.#frame.addEventListener("load", () => {
      this.#sendTheme();
      this.#scheduleReload(MIN_RELOAD_DELAY_MILLIS * 2 ** this.#reloadCount);
    });
  }

  connectedCallback(): void {
    addEventListener("message", this.#handleMessage);
    this.#loadFrame();
  }

  disconnectedCallback(): void {
    removeEventListener("message", this.#handleMessage);
    this.#cancelReloads();
    this.#frame.removeAttribute("src");
  }

  attributeChangedCallback(name: string, oldValue: string | null, newValue: string | null): void {
    if (name === "label") {
      this.#frame.title = newValue ?? "Audit log";
      return;
    }
    if (!this.#frame.src || oldValue === newValue) return;
    if (name === "view") this.#loadFrame();
    else this.#sendTheme();
  }

  /**
   * Clears the frame and calls `getToken`, for when the host's user has switched to another account.
   * Rejects if `getToken` throws or times out. The frame then stays empty and keeps requesting a token.
   */
  async renew(): Promise<void> {
    this.#discardPendingCalls();
    this.#sendMessage({ type: "annal:token-reset" });
    await this.#requestToken();
  }

  #discardPendingCalls(): void {
    this.#obsoleteCallNumber = this.#latestCallNumber;
    this.#isCallPending = false;
  }

  /** Runs `#forwardToken` with a timeout. */
  async #requestToken(): Promise<void> {
    const callNumber = ++this.#latestCallNumber;
    this.#isCallPending = true;
    let timer: number | undefined;
    const timeoutPromise = new Promise<never>((_, reject) => {
      const message = `getToken did not return a token within ${GET_TOKEN_TIMEOUT_MILLIS} ms`;
      timer = window.setTimeout(() => reject(new Error(message)), GET_TOKEN_TIMEOUT_MILLIS);
    });
    try {
      await Promise.race([this.#forwardToken(callNumber), timeoutPromise]);
    } finally {
      clearTimeout(timer);
      if (callNumber === this.#latestCallNumber) this.#isCallPending = false;
    }
  }

  /** Calls `getToken` and sends the result to the frame, unless the call has become obsolete. */
  async #forwardToken(callNumber: number): Promise<void> {
    const token = await this.getToken?.();
    if (!token || callNumber <= this.#obsoleteCallNumber) return;
    this.#obsoleteCallNumber = callNumber;
    this.#sendMessage({ type: "annal:token", token });
  }

  readonly #handleMessage = ({ source, origin, data }: MessageEvent<TokenNeededMessage | null>) => {
    const isFromFrame = source === this.#frame.contentWindow && origin === VIEWER_URL.origin;
    if (!isFromFrame || data?.type !== "annal:token-needed") return;
    this.#cancelReloads();
    if (this.#isCallPending) return;
    this.#requestToken().catch((error) => console.error("annal-viewer: getToken failed; retrying", error));
  };

  #loadFrame(): void {
    const params = new URLSearchParams(this.getAttribute("view") ?? "");
    // The theme is also in the URL, because the first paint precedes the theme message.
    params.set("theme", this.getAttribute("theme") ?? "auto");
    this.#discardPendingCalls();
    this.#frame.src = `${VIEWER_URL}?${params}`;
    this.#isFrameStarting = true;
    this.#reloadCount = 0;
    this.#scheduleReload(MAX_RELOAD_DELAY_MILLIS);
  }

  /** Reloads the frame after `delayMillis`, unless the viewer has started by then. */
  #scheduleReload(delayMillis: number): void {
    clearTimeout(this.#reloadTimer);
    if (!this.#isFrameStarting) return;
    const reloadFrame = () => {
      this.#reloadCount++;
      // Unlike setting `src`, `replace` never adds an entry to the host page's history.
      this.#frame.contentWindow?.location.replace(this.#frame.src);
      this.#scheduleReload(MAX_RELOAD_DELAY_MILLIS);
    };
    this.#reloadTimer = window.setTimeout(reloadFrame, Math.min(delayMillis, MAX_RELOAD_DELAY_MILLIS));
  }

  #cancelReloads(): void {
    this.#isFrameStarting = false;
    clearTimeout(this.#reloadTimer);
  }

  #sendTheme(): void {
    this.#sendMessage({
      type: "annal:theme",
      theme: this.getAttribute("theme"),
      accent: this.getAttribute("accent"),
    });
  }

  #sendMessage(message: HostMessage): void {
    this.#frame.contentWindow?.postMessage(message, VIEWER_URL.origin);
  }
}

if (!customElements.get("annal-viewer")) customElements.define("annal-viewer", AnnalViewer);
