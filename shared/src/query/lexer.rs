//! Splits a query into operators, parentheses and terms.
//!
//! Users paste text such as `foo(bar)`, `(555)123-4567` and `404 NOT FOUND`, so a parenthesis or a keyword is syntax
//! only in the positions that this module defines.

use super::error::{QueryCursor, QueryError};
use super::quoting::{QUOTES, UNCLOSED_QUOTE_MESSAGE};
use super::{
    FieldCondition, MAX_QUERY_DEPTH, MAX_QUERY_WORDS, QueryField, QueryNode, ValueTest, term, value,
};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    OpenGroup,
    CloseGroup,
    And,
    Or,
    Not,
    Minus,
    Text(QueryNode),
    Condition(FieldCondition),
}

/// A token, and its position for error messages.
pub(super) struct Token<'q> {
    pub kind: TokenKind,
    pub start_cursor: QueryCursor<'q>,
}

/// Returns the tokens of the query at `cursor`. Text without a word produces no token.
pub(super) fn read_tokens(cursor: QueryCursor<'_>) -> Result<Vec<Token<'_>>, QueryError> {
    let tokens = read_tokens_in_mode(cursor, NotKeywordMode::Operator)?;
    let has_explicit_syntax = tokens.iter().any(|token| match token.kind {
        TokenKind::Text(_) | TokenKind::OpenGroup | TokenKind::CloseGroup => false,
        TokenKind::Not => !starts_with_ambiguous_not(token.start_cursor.remaining_text),
        TokenKind::And | TokenKind::Or | TokenKind::Minus | TokenKind::Condition(_) => true,
    });
    // As an operator, the `NOT` of a pasted `NOT FOUND` would select almost every entry.
    if has_explicit_syntax { Ok(tokens) } else { read_tokens_in_mode(cursor, NotKeywordMode::Word) }
}

/// The meaning of a `NOT` that precedes an upper-case word.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NotKeywordMode {
    Operator,
    Word,
}

fn read_tokens_in_mode(
    cursor: QueryCursor<'_>,
    not_mode: NotKeywordMode,
) -> Result<Vec<Token<'_>>, QueryError> {
    let mut lexer =
        Lexer { cursor, not_mode, open_groups: Vec::new(), text_parenthesis_depth: 0, word_count: 0 };
    let mut tokens: Vec<Token<'_>> = Vec::new();
    loop {
        lexer.cursor.remaining_text = lexer.cursor.remaining_text.trim_start();
        let start_cursor = lexer.cursor;
        if start_cursor.remaining_text.is_empty() {
            return Ok(tokens);
        }
        let minus_token = tokens.last().filter(|token| token.kind == TokenKind::Minus);
        match (lexer.read_token(minus_token.is_some())?, minus_token) {
            (Some(kind), _) => tokens.push(Token { kind, start_cursor }),
            (None, Some(minus_token)) => {
                return Err(minus_token
                    .start_cursor
                    .create_error("`-` can exclude only words, not punctuation"));
            }
            (None, None) => {}
        }
        if lexer.word_count > MAX_QUERY_WORDS {
            return Err(
                start_cursor.create_error(format!("a query may have at most {MAX_QUERY_WORDS} words"))
            );
        }
        if lexer.open_groups.len() > MAX_QUERY_DEPTH {
            let message = format!("parentheses may be nested at most {MAX_QUERY_DEPTH} levels deep");
            return Err(start_cursor.create_error(message));
        }
    }
}

/// The state of [`read_tokens`] between tokens.
struct Lexer<'q> {
    cursor: QueryCursor<'q>,
    not_mode: NotKeywordMode,
    /// For each unclosed group, the field whose values it contains, as in `type:(a OR b)`.
    open_groups: Vec<Option<QueryField>>,
    /// The number of unclosed parentheses that are part of a word, as after `foo(a` in `foo(a b)`.
    text_parenthesis_depth: usize,
    /// The number of words so far that count towards `MAX_QUERY_WORDS`.
    word_count: usize,
}

impl Lexer<'_> {
    /// Reads the token at `cursor`. `follows_minus` is whether it is directly after a negating `-`.
    fn read_token(&mut self, follows_minus: bool) -> Result<Option<TokenKind>, QueryError> {
        let remaining_text = self.cursor.remaining_text;
        let group_field = self.open_groups.last().cloned().flatten();
        if !follows_minus && let Some((keyword, kind)) = match_keyword(remaining_text, self.not_mode) {
            self.cursor.consume_prefix(keyword);
            return Ok(Some(kind));
        }
        if is_negation(remaining_text) {
            self.cursor.consume_prefix("-");
            return Ok(Some(TokenKind::Minus));
        }
        if !starts_with_text_parentheses(remaining_text, self.not_mode) && self.cursor.consume_prefix("(") {
            self.open_groups.push(group_field);
            return Ok(Some(TokenKind::OpenGroup));
        }
        if self.text_parenthesis_depth == 0 && self.cursor.consume_prefix(")") {
            self.open_groups.pop();
            return Ok(Some(TokenKind::CloseGroup));
        }
        let Some(field) = group_field.or_else(|| self.read_field_prefix()) else { return self.read_text() };
        let has_field_prefix = self.cursor.remaining_text.len() < remaining_text.len();
        if has_field_prefix && self.cursor.consume_prefix("(") {
            self.open_groups.push(Some(field));
            return Ok(Some(TokenKind::OpenGroup));
        }
        let unquoted_bytes = self.scan_word();
        let test = value::read_value_test(&field, &mut self.cursor, unquoted_bytes)?;
        if field == QueryField::Details(Vec::new()) && test != ValueTest::Present {
            return Err(self.cursor.create_error("expected a path, as in `details.role:admin`"));
        }
        self.word_count += 1;
        Ok(Some(TokenKind::Condition(FieldCondition { field, test })))
    }

    /// Consumes `field:` if it is at `cursor`.
    fn read_field_prefix(&mut self) -> Option<QueryField> {
        let mut lookahead = self.cursor;
        let field = if lookahead.remaining_text.starts_with("details:*") {
            lookahead.consume_prefix("details");
            QueryField::Details(Vec::new())
        } else {
            QueryField::read_name(&mut lookahead)?
        };
        lookahead.consume_prefix(":").then(|| {
            self.cursor = lookahead;
            field
        })
    }

    /// Reads a word or a quoted phrase.
    fn read_text(&mut self) -> Result<Option<TokenKind>, QueryError> {
        let start_cursor = self.cursor;
        let text_term = if let Some(quoted_text) = start_cursor.remaining_text.strip_prefix(QUOTES) {
            let (phrase, suffix) = quoted_text
                .split_once(QUOTES)
                .ok_or_else(|| start_cursor.create_error(UNCLOSED_QUOTE_MESSAGE))?;
            self.cursor.remaining_text = suffix;
            term::parse_phrase(phrase, suffix.starts_with('*'))
        } else {
            let word_bytes = self.scan_word();
            term::parse_word(self.cursor.consume_bytes(word_bytes), start_cursor)?
        };
        Ok(text_term.map(|text_term| {
            self.word_count += text_term.word_count;
            TokenKind::Text(text_term.node)
        }))
    }

    /// Returns the byte length of the unquoted text at `cursor`, and updates `text_parenthesis_depth` for that text.
    fn scan_word(&mut self) -> usize {
        let remaining_text = self.cursor.remaining_text;
        let word = &remaining_text[..remaining_text.find(is_word_delimiter).unwrap_or(remaining_text.len())];
        for (index, parenthesis) in word.match_indices(['(', ')']) {
            // Outside a group, `)` is text in `a)b` and in `:)`.
            let is_text = || {
                word[index..].contains(char::is_alphanumeric)
                    || !word[..index].contains(char::is_alphanumeric)
            };
            if parenthesis == "(" {
                self.text_parenthesis_depth += 1;
            } else if self.text_parenthesis_depth > 0 {
                self.text_parenthesis_depth -= 1;
            } else if !self.open_groups.is_empty() || !is_text() {
                return index;
            }
        }
        word.len()
    }
}

fn is_word_delimiter(character: char) -> bool {
    character.is_whitespace() || QUOTES.contains(&character)
}

/// Returns whether `remaining_text` starts with a `-` that negates. `--force` and a lone `-` are text.
fn is_negation(remaining_text: &str) -> bool {
    let next_char = remaining_text.strip_prefix('-').and_then(|suffix| suffix.chars().next());
    next_char.is_some_and(|character| character != '-' && !character.is_whitespace())
}

/// Returns the keyword at the start of `remaining_text`, and its token.
fn match_keyword(remaining_text: &str, not_mode: NotKeywordMode) -> Option<(&'static str, TokenKind)> {
    let keywords = [("OR", TokenKind::Or), ("AND", TokenKind::And), ("NOT", TokenKind::Not)];
    let (keyword, kind) = keywords.into_iter().find(|(keyword, _)| remaining_text.starts_with(keyword))?;
    let suffix = &remaining_text[keyword.len()..];
    let is_whole_word = suffix
        .chars()
        .next()
        .is_none_or(|character| is_word_delimiter(character) || "()".contains(character));
    let is_text = not_mode == NotKeywordMode::Word && starts_with_ambiguous_not(remaining_text);
    (is_whole_word && !is_text).then_some((keyword, kind))
}

/// Returns whether `remaining_text` starts with `NOT` and an upper-case word, as pasted text such as `NOT FOUND` does.
fn starts_with_ambiguous_not(remaining_text: &str) -> bool {
    let next_word = remaining_text.strip_prefix("NOT").and_then(|suffix| suffix.split_whitespace().next());
    next_word.is_some_and(|next_word| {
        next_word.starts_with(char::is_uppercase)
            && !next_word.contains(|character: char| character.is_lowercase() || character.is_numeric())
    })
}

/// Returns whether `remaining_text` starts with parentheses that are part of a longer word, as in `(555)123-4567`.
fn starts_with_text_parentheses(remaining_text: &str, not_mode: NotKeywordMode) -> bool {
    let Some((enclosed_text, suffix)) =
        remaining_text.strip_prefix('(').and_then(|text| text.split_once(')'))
    else {
        return false;
    };
    let is_syntax = |character| is_word_delimiter(character) || "():".contains(character);
    !enclosed_text.contains(is_syntax)
        && suffix.starts_with(|character| !is_syntax(character))
        && match_keyword(suffix, not_mode).is_none()
}
