//! Trait implementations for the types that are represented as text.

/// Implements `Serialize` through `Display` and `Deserialize` through `FromStr`. A string that does not parse is an
/// error, or becomes the variant `$fallback` if one is specified.
macro_rules! impl_serde_as_text {
    ($name:ty $(, $fallback:ident)?) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parse_result = String::deserialize(deserializer)?.parse::<Self>();
                $(let parse_result = parse_result.or(Ok::<_, $crate::InvalidValue>(Self::$fallback));)?
                parse_result.map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use impl_serde_as_text;

/// Implements parsing, formatting, serde and the OpenAPI schema for an enum that derives `strum::IntoStaticStr` and
/// `strum::VariantArray`. The variants' names are used in JSON, tables and metrics.
///
/// Any other name deserializes to `$fallback`, so that a client can read the responses of a newer server. `$fallback`
/// must be the last variant. `FromStr` never returns it, and `ALL` omits it.
macro_rules! impl_named_enum {
    ($name:ident $(, $fallback:ident)?) => {
        impl $name {
            /// Every known variant, in declaration order.
            pub const ALL: &[Self] = {
                let variants = <Self as strum::VariantArray>::VARIANTS;
                $(let variants = variants.split_at(Self::$fallback as usize).0;)?
                variants
            };

            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::InvalidValue;

            fn from_str(variant_name: &str) -> Result<Self, Self::Err> {
                static VALID_NAMES_RULE: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
                    let quoted_names: Vec<_> = $name::ALL.iter().map(|variant| format!("`{variant}`")).collect();
                    format!("must be one of: {}", quoted_names.join(" "))
                });
                let variant = Self::ALL.iter().copied().find(|variant| variant.as_str() == variant_name);
                variant.ok_or_else(|| $crate::InvalidValue(VALID_NAMES_RULE.as_str()))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.as_str())
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .enum_values(Some(Self::ALL.iter().map(|variant| variant.as_str())))
                    .into()
            }
        }

        impl utoipa::ToSchema for $name {}

        $crate::macros::impl_serde_as_text!($name $(, $fallback)?);
    };
}
pub(crate) use impl_named_enum;
