//! `tilekiln bench`, which here also times the NR network.

use super::nr;
use anyhow::{Result, ensure};
use tilekiln::nr::{Network, Size, Weights};
use tilekiln_commands::commands::bench;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    shared: bench::Options,
    /// The size of a frame of `nr` [default: that of --field, or 1920x1080]
    #[arg(long, value_name = "WxH", value_parser = nr::options::size)]
    size: Option<Size>,
    #[command(flatten)]
    shape: nr::options::Shape,
}

pub fn execute(Options { shared, size, shape }: &Options) -> Result<()> {
    if shared.kernels != ["nr"] {
        ensure!(
            size.is_none() && !shape.is_given(),
            "--size, --geometry, --field and --forms are for `bench nr`; a kernel takes --set"
        );
        return bench::execute(shared);
    }
    let (placement, numerics) = (&shared.placement, shared.mode.numerics);
    let size = size.or(shape.field).unwrap_or(Size::new(1920, 1080));
    let weights = Weights::synthetic(shared.inputs.seed);
    let network =
        Network::new(&placement.open_for(numerics)?, weights, placement.load_options(numerics));
    nr::bench::execute(network, shape.settings(size), shared.runs, &shared.format)
}
