//! `tilekiln bench`, which here also times the NR network.

use super::nr;
use super::usage::Given;
use anyhow::Result;
use tilekiln::nr::{Network, Size, Weights};
use tilekiln_commands::commands::bench;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    shared: bench::Options,
    /// The size of a frame of `nr` [default: that of --field, or 1920x1080]
    #[arg(long, value_name = "WxH", value_parser = nr::options::size)]
    size: Option<Size>,
    #[command(flatten)]
    shape: nr::options::Shape,
}

pub fn execute(Options { given, shared, size, shape }: &Options) -> Result<()> {
    if shared.kernels != ["nr"] {
        let options = ["size", "geometry", "field", "forms"];
        given.refuse(&options, "on a kernel, which takes --set; it is for `bench nr`")?;
        return bench::execute(shared);
    }
    given.refuse(&["set"], "on `bench nr`, which takes --size")?;
    let (placement, numerics) = (&shared.placement, shared.mode.numerics);
    let size = size.or(shape.field).unwrap_or(Size::new(1920, 1080));
    let weights = Weights::synthetic(shared.inputs.seed);
    let network =
        Network::new(&placement.open_for(numerics)?, weights, placement.load_options(numerics));
    nr::bench::execute(network, shape.settings(size), shared.runs, &shared.format)
}
