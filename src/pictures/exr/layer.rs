//! Which channels of an EXR are the picture.

use anyhow::{Result, bail};
use exr::meta::header::Header;
use std::collections::BTreeMap;

/// What renderers and compositors call the finished picture, among its passes.
const FINISHED: [&str; 4] = ["combined", "beauty", "rgba", "rgb"];
const MOST_NAMES_SHOWN: usize = 12;

/// Channels are given by their places in the part's list.
pub struct Layer {
    pub part: usize,
    /// Grey has one channel three times.
    pub colours: [usize; 3],
    pub alpha: Option<usize>,
    name: String,
}

impl Layer {
    /// Colour comes before grey, and then the layer with no name before the finished picture. Any
    /// other is taken only if it is alone.
    pub fn choose(headers: &[Header]) -> Result<Layer> {
        let mut layers = Vec::from_iter(headers.iter().enumerate().flat_map(layers));
        if layers.iter().any(|layer| !layer.is_grey()) {
            layers.retain(|layer| !layer.is_grey());
        }
        let unnamed = layers.iter().position(|layer| layer.name.is_empty());
        let finished = || layers.iter().position(|layer| FINISHED.contains(&&*last(&layer.name)));
        match unnamed.or_else(finished).or((layers.len() == 1).then_some(0)) {
            Some(chosen) => Ok(layers.swap_remove(chosen)),
            None if layers.is_empty() => {
                let channels = headers.iter().flat_map(|header| &header.channels.list);
                let names = list(channels.map(|channel| channel.name.to_string()));
                bail!("this EXR has the channels {names}; save it with R, G and B, or as grey")
            }
            None => bail!(
                "this EXR has the layers {}, and none is named as the finished picture; save the \
                 one that you want alone",
                list(layers.into_iter().map(|layer| layer.name))
            ),
        }
    }

    fn is_grey(&self) -> bool {
        self.colours[0] == self.colours[1]
    }
}

fn layers((part, header): (usize, &Header)) -> impl Iterator<Item = Layer> {
    let mut groups: BTreeMap<String, Vec<(String, usize)>> = BTreeMap::new();
    for (place, channel) in header.channels.list.iter().enumerate() {
        let name = channel.name.to_string();
        let layer = name.rsplit_once('.').map_or("", |(layer, _)| layer);
        groups.entry(layer.into()).or_default().push((last(&name), place));
    }
    groups.into_iter().filter_map(move |(name, channels)| {
        let find = |word: &str| {
            let found = channels.iter().find(|(own, _)| own == word || *own == word[..1]);
            found.map(|&(_, place)| place)
        };
        let alpha = find("alpha");
        // Beside grey there may be depth, but Y between X and Z is part of a vector.
        let is_depth = |own: &str| own == "z" && channels.len() > 1;
        let others = channels.iter().filter(|(own, at)| Some(*at) != alpha && !is_depth(own));
        let colours = match (["red", "green", "blue"].map(find), &Vec::from_iter(others)[..]) {
            ([Some(red), Some(green), Some(blue)], _) => [red, green, blue],
            (_, [(_, grey)]) => [*grey; 3],
            _ => return None,
        };
        Some(Layer { part, colours, alpha, name })
    })
}

/// What follows a name's last dot, in lower case.
fn last(name: &str) -> String {
    name.rsplit('.').next().unwrap_or(name).to_ascii_lowercase()
}

fn list(names: impl Iterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names.map(|name| format!("`{}`", name.escape_debug())));
    if names.len() > MOST_NAMES_SHOWN {
        let rest = names.drain(MOST_NAMES_SHOWN..).count();
        names.push(format!("{rest} more"));
    }
    names.join(", ")
}
