//! A schedule as keys and values. They come from serde, so a new field needs no change here.

use serde::de::value::Error;
use serde::de::{Error as _, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use tilekiln_ir::Schedule;
use toml::Table;

/// The keys in which `schedule` differs from the default.
pub fn stated(schedule: &Schedule) -> Table {
    let [default, own] = [&Schedule::default(), schedule]
        .map(|schedule| Table::try_from(schedule).expect("a schedule holds only plain values"));
    own.into_iter().filter(|(key, value)| default.get(key) != Some(value)).collect()
}

/// Every key that a schedule may have.
pub fn all() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    Schedule::deserialize(FieldNames(&mut names)).ok();
    names
}

/// Notes the fields that a struct asks for, and gives it nothing.
struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("only the names are wanted"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
