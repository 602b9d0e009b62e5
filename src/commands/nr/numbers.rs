//! The order and the numbers of frames that are listed by name.

use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A path without its extension, split into the numbers and the text around them.
struct Name<'a> {
    path: &'a Path,
    text: Vec<String>,
    numbers: Vec<u128>,
    digits: Vec<usize>,
}

impl Name<'_> {
    fn of(path: &Path) -> Name<'_> {
        let mut name = Name { path, text: Vec::new(), numbers: Vec::new(), digits: Vec::new() };
        let stem = path.with_extension("");
        let bytes = stem.as_os_str().as_encoded_bytes();
        for run in bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let text = String::from_utf8_lossy(run);
            match text.parse().ok().filter(|_| run[0].is_ascii_digit()) {
                Some(number) => {
                    name.numbers.push(number);
                    name.digits.push(run.len());
                    name.text.push(String::new());
                }
                None => name.text.push(text.into()),
            }
        }
        name
    }
}

/// The number of a lone picture: the last in its file's name, or 0.
pub fn of_one(path: &Path) -> u32 {
    let name = Name::of(path.file_name().unwrap_or_default().as_ref());
    name.numbers.last().and_then(|&number| number.try_into().ok()).unwrap_or(0)
}

/// The frames in the order in which they run, with their numbers.
///
/// Names that differ only in their numbers run in the order of those. If just one number varies, it
/// is the frame's. Any other list is counted from 0.
pub fn of_list(paths: &[PathBuf]) -> Result<Vec<(u32, PathBuf)>> {
    let mut names = Vec::from_iter(paths.iter().map(|path| Name::of(path)));
    let are_alike = names.windows(2).all(|pair| pair[0].text == pair[1].text);
    // A shell puts `f10` before `f2`, which sorting mends. It never puts `f3` there.
    let mut latest = BTreeMap::new();
    for name in &names {
        let kin = (&name.text, are_alike.then_some(&name.digits));
        if let Some(earlier) = latest.insert(kin, name).filter(|it| it.numbers > name.numbers) {
            bail!(
                "{} is listed before {}, but frames run in the order of their numbers; list them \
                 so, or rename them",
                earlier.path.display(),
                name.path.display()
            );
        }
    }
    if are_alike {
        names.sort_by(|a, b| a.numbers.cmp(&b.numbers));
    }
    let numbers = own_numbers(&names).filter(|_| are_alike);
    let numbers = numbers.unwrap_or_else(|| (0..names.len() as u32).collect());
    if let Some(at) = numbers.windows(2).position(|pair| pair[0] == pair[1]) {
        let [first, second] = [at, at + 1].map(|at| names[at].path.display());
        bail!("{first} and {second} are both frame {}; list only one", numbers[at]);
    }
    Ok(numbers.into_iter().zip(names.iter().map(|name| name.path.into())).collect())
}

/// The values of the only number that varies.
fn own_numbers(names: &[Name]) -> Option<Vec<u32>> {
    let first = &names.first()?.numbers;
    let varies = |&at: &usize| names.iter().any(|name| name.numbers.get(at) != first.get(at));
    let [at] = Vec::from_iter((0..first.len()).filter(varies))[..] else { return None };
    names.iter().map(|name| (*name.numbers.get(at)?).try_into().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(names: &str) -> Result<String> {
        let frames = of_list(&Vec::from_iter(names.split(' ').map(PathBuf::from)))?;
        let frames = frames.iter().map(|(number, path)| format!("{number}={}", path.display()));
        Ok(Vec::from_iter(frames).join(" "))
    }

    #[test]
    fn frames_take_the_number_that_varies_and_run_in_its_order() {
        for (names, frames) in [
            ("f1.png f10.png f2.png", "1=f1.png 2=f2.png 10=f10.png"),
            ("f10.png f1.png f2.jpg", "1=f1.png 2=f2.jpg 10=f10.png"),
            ("s3/a.0041_v2.exr s3/a.0042_v2.exr", "41=s3/a.0041_v2.exr 42=s3/a.0042_v2.exr"),
            ("10/a.png 9/a.png", "9=9/a.png 10=10/a.png"),
            ("s1_f10 s1_f9 s2_f1", "0=s1_f9 1=s1_f10 2=s2_f1"),
            ("20250101120000 20250101120001", "0=20250101120000 1=20250101120001"),
            ("z.png a.png b7.png", "0=z.png 1=a.png 2=b7.png"),
            ("a1.png a1.png", "0=a1.png 1=a1.png"),
        ] {
            assert_eq!(listed(names).unwrap(), frames);
        }
        assert_eq!(["v2/f0017.exr", "v2/a.mp4"].map(|name| of_one(name.as_ref())), [17, 0]);
    }

    #[test]
    fn an_order_that_sorting_may_not_mend_is_refused() {
        for (names, words) in [
            ("f3.png f2.png", "f3.png is listed before f2.png"),
            ("f1.png f10.png f2.png final.png", "f10.png is listed before f2.png"),
            ("f01.png f1.png f2.png", "f01.png and f1.png are both frame 1"),
        ] {
            assert!(listed(names).unwrap_err().to_string().contains(words), "{names}");
        }
    }
}
