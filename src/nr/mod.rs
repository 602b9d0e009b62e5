//! The 71-block Neural Rendering network, from a picture to a picture.
//!
//! ```no_run
//! use tilekiln::nr::{Frame, Network, Settings, Size, Weights};
//! use tilekiln_runtime::{Device, LoadOptions};
//!
//! # fn main() -> tilekiln::nr::Result<()> {
//! let weights = Weights::open("weights.bin")?;
//! let mut network = Network::new(&Device::open("auto")?, weights, LoadOptions::new());
//! let mut session = network.session(&Settings::new(Size::new(640, 360)))?;
//! session.input().write(0, &vec![128; 640 * 360 * 4])?;
//! session.run(&Frame::default())?;
//! let rgba = session.output().download()?;
//! # Ok(())
//! # }
//! ```

mod geometry;
mod network;
#[doc(hidden)]
pub mod plan;
mod session;
mod settings;
#[doc(hidden)]
pub mod trace;
#[doc(hidden)]
pub mod weights;

pub use geometry::{FIELD_PIXELS_LIMIT, Geometry, LONGEST_SIDE, Rule, SHORTEST_SIDE, Size};
#[doc(hidden)]
pub use network::Bound;
pub use network::Network;
pub use plan::{Controls, Forms};
pub use session::{Session, Timing};
pub use settings::{Frame, PixelFormat, Settings};
pub use tilekiln_runtime::{Error, ErrorKind, Result};
pub use weights::Weights;

/// An error in what the caller gave.
fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
