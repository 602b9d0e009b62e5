//! Reads a tuning file's text, and finds all its mistakes in one pass.

use super::{Entry, Tuning, keys};
use crate::Error;
use crate::source::Source;
use serde::Deserialize;
use tilekiln_dsl::__private::choices;
use tilekiln_ir::Schedule;
use tilekiln_ir::{Diagnostic, Target};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue, Deserializer};

type Key<'a> = Spanned<DeString<'a>>;
type Value<'a> = Spanned<DeValue<'a>>;

const SHAPE: &str = "a schedule's keys go under a line `[schedule.KERNEL.TARGET]`";

pub fn entries(name: &str, text: &str) -> Result<Vec<Entry>, Error> {
    let source = Source::new(name, text, "start the file with `version = 1`");
    source.check_version(Tuning::VERSION)?;
    let root = DeTable::parse(text).map_err(|cause| source.refusal(&cause))?;
    each(root.get_ref(), |key, value| match &**key.get_ref() {
        "version" => Ok(Vec::new()),
        "schedule" => each(table(&source, key, value)?, |kernel, targets| {
            each(table(&source, kernel, targets)?, |target, settings| {
                Ok(vec![entry(&source, kernel, target, settings)?])
            })
        }),
        other => {
            let help = format!("{}; {SHAPE}", choices(other, ["version", "schedule"]));
            Err(unknown(&source, "key", key, help))
        }
    })
}

fn each<'a>(
    table: &DeTable<'a>,
    read: impl Fn(&Key<'a>, &Value<'a>) -> Result<Vec<Entry>, Error>,
) -> Result<Vec<Entry>, Error> {
    Ok(Error::collect(table.iter().map(|(key, value)| read(key, value)))?.concat())
}

fn table<'v, 'a>(
    source: &Source,
    key: &Key,
    value: &'v Value<'a>,
) -> Result<&'v DeTable<'a>, Error> {
    value.get_ref().as_table().ok_or_else(|| {
        let error = Diagnostic::new(format!("`{}` is not a table", key.get_ref()));
        source.error(key.span(), error.with_help(SHAPE))
    })
}

fn unknown(source: &Source, what: &str, key: &Key, help: String) -> Error {
    let error = Diagnostic::new(format!("unknown {what} `{}`", key.get_ref()));
    source.error(key.span(), error.with_help(help))
}

fn entry(source: &Source, kernel: &Key, name: &Key, value: &Value) -> Result<Entry, Error> {
    let target = Target::named(name.get_ref()).ok_or_else(|| {
        let is_key = keys::all().contains(&&**name.get_ref());
        let targets = choices(name.get_ref(), Target::all().iter().map(|target| target.name));
        unknown(source, "target", name, if is_key { SHAPE.into() } else { targets })
    })?;
    let settings = table(source, name, value)?;
    Error::collect(settings.iter().map(|(key, value)| check_setting(source, target, key, value)))?;
    let schedule = schedule(settings.clone()).map_err(|cause| source.refusal(&cause))?;
    let only = settings.values().next().filter(|_| settings.len() == 1);
    Ok(Entry {
        kernel: kernel.get_ref().to_string(),
        kernel_place: source.place(kernel.span()),
        target: target.name,
        schedule,
        place: source.place(only.map_or(name.span(), Spanned::span)),
    })
}

fn schedule(settings: DeTable) -> Result<Schedule, toml::de::Error> {
    Schedule::deserialize(Deserializer::from(Spanned::new(0..0, settings)))
}

/// Checks a key, and its value's type. Only lowering knows which values suit a kernel.
fn check_setting<'a>(
    source: &Source,
    target: &Target,
    key: &Key<'a>,
    value: &Value<'a>,
) -> Result<(), Error> {
    let name = &**key.get_ref();
    if !keys::all().contains(&name) {
        return Err(unknown(source, "key", key, choices(name, keys::all())));
    }
    let Err(cause) = schedule([(key.clone(), value.clone())].into_iter().collect()) else {
        return Ok(());
    };
    let mut tried = Vec::new();
    for value in Schedule::candidates(target).iter().filter_map(|s| keys::stated(s).remove(name)) {
        tried.extend(Some(value.to_string()).filter(|text| !tried.contains(text)));
    }
    let help = match tried.is_empty() {
        true => "leave the key out for the compiler's choice".to_owned(),
        false => format!("on {}, try one of {}, or leave it out", target.name, tried.join(", ")),
    };
    let error = Diagnostic::new(format!("`{name}` cannot have this value: {}", cause.message()));
    Err(source.error(value.span(), error.with_help(help)))
}
