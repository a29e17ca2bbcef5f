//! JSON as people write it: with comments, trailing commas and a byte order mark.

use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ast, common::Ranged, tokens::Token};
use serde_json::Value;

use super::{MAX_DEPTH, MAX_VALUES, Object, too_deep, too_many};
use crate::{
    error::{Error, Result},
    text,
};

/// A hand-written JSON object, which remembers where each field stands.
pub struct Written<'a> {
    origin: &'a str,
    text: &'a str,
    root: ast::Value<'a>,
}

impl<'a> Written<'a> {
    pub const SYNTAX: ParseOptions = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };

    /// `origin` names the file or flag in errors.
    pub fn parse(origin: &'a str, bytes: &'a [u8]) -> Result<Self> {
        let text = str::from_utf8(text::without_bom(bytes)).map_err(|error| {
            Error::invalid(format!("{origin} is not UTF-8 text"))
                .about(error)
                .hint("Save it as UTF-8.")
        })?;
        let mut scanner = Scanner::new(text, &Default::default());
        let mut values = std::iter::from_fn(|| scanner.scan().ok()?)
            .filter(|token| matches!(token, Token::Comma | Token::OpenBrace | Token::OpenBracket));
        if text.len() > MAX_VALUES && values.nth(MAX_VALUES).is_some() {
            return Err(too_many().within(origin));
        }
        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &Self::SYNTAX)
            .map_err(|error| {
                let line = error.line_display();
                let column = error.column_display();
                Error::invalid(format!(
                    "{origin}, line {line}, column {column}: not valid JSON"
                ))
                .about(error.kind())
                .hint("Correct the JSON at that place.")
            })?;
        let root = parsed.value.ok_or_else(|| {
            Error::invalid(format!("{origin} is empty")).hint("Write a JSON object, such as {}.")
        })?;
        Ok(Self { origin, text, root })
    }

    pub fn value(&self) -> Result<Value> {
        self.convert(&self.root, 1)
    }

    pub fn object(&self) -> Result<Object> {
        match self.value()? {
            Value::Object(object) => Ok(object),
            _ => Err(
                Error::invalid(format!("{} is not a JSON object", self.origin))
                    .hint("Put the fields between { and }."),
            ),
        }
    }

    /// Adds the file and the line to an error about one of this document's fields.
    pub fn locate(&self, error: Error) -> Error {
        let Some(field) = &error.field else {
            return error.within(self.origin);
        };
        let mut nearest = &self.root;
        for segment in field.split(['.', '[']) {
            let index = segment
                .strip_suffix(']')
                .and_then(|index| index.parse::<usize>().ok());
            let child = match nearest {
                ast::Value::Object(object) => object.get(segment).map(|property| &property.value),
                ast::Value::Array(array) => index.and_then(|index| array.elements.get(index)),
                _ => None,
            };
            nearest = child.unwrap_or(nearest);
        }
        self.at(nearest, error)
    }

    fn at(&self, node: &impl Ranged, error: Error) -> Error {
        let line = 1 + self.text[..node.start()].matches('\n').count();
        error.within(format_args!("{}, line {line}", self.origin))
    }

    fn convert(&self, node: &ast::Value<'_>, depth: usize) -> Result<Value> {
        Ok(match node {
            ast::Value::Object(_) | ast::Value::Array(_) if depth > MAX_DEPTH => {
                return Err(self.at(node, too_deep()));
            }
            ast::Value::Object(object) => {
                let mut fields = Object::new();
                for property in &object.properties {
                    let name = property.name.as_str();
                    // Keeping either one would drop the other in silence.
                    if fields
                        .insert(name.to_owned(), self.convert(&property.value, depth + 1)?)
                        .is_some()
                    {
                        let error = Error::invalid("a key appears twice")
                            .about(name)
                            .hint("Keep one of the two.");
                        return Err(self.at(property, error));
                    }
                }
                Value::Object(fields)
            }
            ast::Value::Array(array) => array
                .elements
                .iter()
                .map(|element| self.convert(element, depth + 1))
                .collect::<Result<_>>()?,
            ast::Value::NumberLit(number) => Value::Number(
                number
                    .value
                    .parse()
                    .map_err(|_| self.at(node, Error::invalid("not a valid number")))?,
            ),
            ast::Value::StringLit(string) => string.value.as_ref().into(),
            ast::Value::BooleanLit(boolean) => boolean.value.into(),
            ast::Value::NullKeyword(_) => Value::Null,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_name_the_line() {
        let failure = |text: &str| {
            Written::parse("f", text.as_bytes())
                .and_then(|w| w.object())
                .unwrap_err()
        };
        assert!(
            failure("{\n  \"a\": oops\n}")
                .to_string()
                .starts_with("f, line 2, column 8: not valid JSON")
        );
        assert_eq!(
            failure("{\"a\": 1,\n\"a\": 2}").to_string(),
            "f, line 2: a key appears twice: a"
        );
        assert_eq!(failure("// nothing").to_string(), "f is empty");

        let written = Written::parse("f", b"{\"a\": [\n1,\n{\"b\":\n2}]}").unwrap();
        assert_eq!(
            written
                .locate(Error::invalid_field("a[1].b", "no"))
                .to_string(),
            "f, line 4: invalid `a[1].b`: no"
        );
    }
}
