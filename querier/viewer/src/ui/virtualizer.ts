// A Preact adapter for TanStack Virtual, which renders only the rows near the viewport.

import {
  defaultRangeExtractor,
  observeWindowOffset,
  observeWindowRect,
  type Range,
  Virtualizer,
  type VirtualizerOptions,
  windowScroll,
} from "@tanstack/virtual-core";
import { useCallback, useEffect, useLayoutEffect, useReducer, useState } from "preact/hooks";
import { waitForPaint } from "../lib/paint";

const OVERSCAN_ROWS = 8;

type WindowVirtualizerOptions = VirtualizerOptions<Window, HTMLElement>;

interface RowOptions
  extends Pick<WindowVirtualizerOptions, "count" | "estimateSize" | "getItemKey" | "scrollMargin"> {
  /** The index of a row that is always rendered, so that it retains the focus while scrolling; -1 for none. */
  pinnedIndex: number;
}

/** Returns a virtualizer that tracks the window's scroll offset, and re-renders the caller on changes. */
export function useVirtualizer({ pinnedIndex, ...rowOptions }: RowOptions): Virtualizer<Window, HTMLElement> {
  const [, forceRender] = useReducer<number, void>((renderCount) => renderCount + 1, 0);
  // Overscan starts at 0, so that rows outside the viewport do not delay the first paint.
  const [overscan, setOverscan] = useState(0);
  const hasRows = rowOptions.count > 0;
  useEffect(() => {
    if (hasRows) void waitForPaint().then(() => setOverscan(OVERSCAN_ROWS));
  }, [hasRows]);
  const extractRange = useCallback(
    (range: Range) => {
      const indexes = defaultRangeExtractor(range);
      if (pinnedIndex < 0 || indexes.includes(pinnedIndex)) return indexes;
      return [...indexes, pinnedIndex].sort((left, right) => left - right);
    },
    [pinnedIndex],
  );
  const options: WindowVirtualizerOptions = {
    ...rowOptions,
    overscan,
    getScrollElement: () => window,
    observeElementRect: observeWindowRect,
    observeElementOffset: observeWindowOffset,
    scrollToFn: windowScroll,
    initialRect: { width: innerWidth, height: innerHeight },
    onChange: () => forceRender(),
    rangeExtractor: extractRange,
  };
  const [virtualizer] = useState(() => new Virtualizer(options));
  virtualizer.setOptions(options);
  useLayoutEffect(() => virtualizer._didMount(), [virtualizer]);
  useLayoutEffect(() => virtualizer._willUpdate());
  return virtualizer;
}
