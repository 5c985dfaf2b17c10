//! Builds the syntax tree of a query from its tokens, by recursive descent.
//!
//! ```text
//! disjunction = conjunction { "OR" conjunction }
//! conjunction = operand { [ "AND" ] operand }
//! operand     = { "-" | "NOT" } ( term | "(" disjunction ")" )
//! ```

use std::iter::Peekable;

use super::error::{QueryCursor, QueryError};
use super::lexer::{self, Token, TokenKind};
use super::{MAX_QUERY_BYTES, QueryNode};

const UNOPENED_GROUP_MESSAGE: &str = "this `)` has no matching `(`";

pub(super) fn parse_query(query_text: &str) -> Result<QueryNode, QueryError> {
    let mut cursor = QueryCursor::new(query_text);
    if query_text.len() > MAX_QUERY_BYTES {
        cursor.consume_bytes(query_text.floor_char_boundary(MAX_QUERY_BYTES));
        return Err(cursor.create_error(format!("a query may have at most {MAX_QUERY_BYTES} bytes")));
    }
    let mut tokens = lexer::read_tokens(cursor)?;
    if is_plain_text(&tokens) {
        tokens.retain(|token| !matches!(token.kind, TokenKind::OpenGroup | TokenKind::CloseGroup));
    }
    if tokens.is_empty() {
        return Err(cursor.create_error("a query must contain at least one word or field condition"));
    }
    let mut parser = Parser { tokens: tokens.into_iter().peekable(), previous_cursor: cursor };
    let root = parser.parse_disjunction()?;
    match parser.tokens.next() {
        Some(extra_token) => Err(extra_token.start_cursor.create_error(UNOPENED_GROUP_MESSAGE)),
        None => Ok(root),
    }
}

/// Returns whether `tokens` is a conjunction of words. Parentheses cannot change its meaning, so pasted text need not
/// balance them.
fn is_plain_text(tokens: &[Token<'_>]) -> bool {
    tokens.iter().enumerate().all(|(index, token)| match token.kind {
        TokenKind::Text(_) | TokenKind::OpenGroup | TokenKind::CloseGroup => true,
        TokenKind::Minus => matches!(tokens.get(index + 1), Some(Token { kind: TokenKind::Text(_), .. })),
        TokenKind::And | TokenKind::Or | TokenKind::Not | TokenKind::Condition(_) => false,
    })
}

/// A recursive descent parser. The lexer limits nesting to `MAX_QUERY_DEPTH`, which bounds the recursion.
struct Parser<'q> {
    tokens: Peekable<std::vec::IntoIter<Token<'q>>>,
    /// The start of the last consumed token.
    previous_cursor: QueryCursor<'q>,
}

impl Parser<'_> {
    /// Consumes the next token if it is `expected_kind`, and returns whether it did.
    fn consume_token(&mut self, expected_kind: &TokenKind) -> bool {
        let token = self.tokens.next_if(|token| token.kind == *expected_kind);
        token.map(|token| self.previous_cursor = token.start_cursor).is_some()
    }

    fn parse_disjunction(&mut self) -> Result<QueryNode, QueryError> {
        let mut alternatives = vec![self.parse_conjunction()?];
        while self.consume_token(&TokenKind::Or) {
            alternatives.push(self.parse_conjunction()?);
        }
        Ok(QueryNode::from_alternatives(alternatives))
    }

    fn parse_conjunction(&mut self) -> Result<QueryNode, QueryError> {
        let mut conjuncts = vec![self.parse_operand()?];
        while self
            .tokens
            .peek()
            .is_some_and(|token| !matches!(token.kind, TokenKind::Or | TokenKind::CloseGroup))
        {
            self.consume_token(&TokenKind::And);
            conjuncts.push(self.parse_operand()?);
        }
        Ok(QueryNode::from_conjuncts(conjuncts))
    }

    fn parse_operand(&mut self) -> Result<QueryNode, QueryError> {
        let mut is_negated = false;
        while self.consume_token(&TokenKind::Minus) || self.consume_token(&TokenKind::Not) {
            is_negated = !is_negated;
        }
        let Some(Token { kind, start_cursor }) = self.tokens.next() else {
            return Err(self.previous_cursor.create_error("expected a word or a field condition after this"));
        };
        self.previous_cursor = start_cursor;
        let operand = match kind {
            TokenKind::Text(node) => node,
            TokenKind::Condition(condition) => QueryNode::Field(condition),
            TokenKind::OpenGroup => {
                let group = self.parse_disjunction()?;
                if !self.consume_token(&TokenKind::CloseGroup) {
                    return Err(start_cursor.create_error("this group has no closing `)`"));
                }
                group
            }
            TokenKind::CloseGroup => {
                return Err(start_cursor.create_error("expected a word or a field condition before `)`"));
            }
            TokenKind::And | TokenKind::Or | TokenKind::Not | TokenKind::Minus => {
                return Err(start_cursor.create_error(
                    "expected a word or a field condition before this operator; to search for the word, quote it",
                ));
            }
        };
        Ok(if is_negated { QueryNode::Not(Box::new(operand)) } else { operand })
    }
}
