//! The 71-block Neural Rendering network, from a picture to a picture.
//!
//! ```no_run
//! use tilekiln::nr::{Frame, Network, PixelFormat, Settings, Size, Weights};
//! use tilekiln_runtime::{Device, LoadOptions};
//!
//! # fn enhance(frames: &[(Vec<u8>, Vec<u8>)], show: fn(&[u8])) -> tilekiln::nr::Result<()> {
//! let weights = Weights::open("weights.bin")?;
//! let mut network = Network::new(&Device::open("auto")?, weights, LoadOptions::new());
//! let mut settings = Settings::new(Size::new(1920, 1080));
//! settings.input = PixelFormat::Rgba16Float;
//! settings.motion = Some(Size::new(960, 540));
//! let mut session = network.session(&settings)?;
//!
//! let mut frame = Frame::default();
//! for (pixels, vectors) in frames {
//!     session.input().write(0, pixels)?;
//!     session.motion().write(0, vectors)?;
//!     session.run(&frame)?;
//!     show(&session.output().download()?);
//!     frame.seed += 1;
//! }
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
pub use session::{Pixels, Session, Timing};
pub use settings::{Frame, PixelFormat, Settings};
pub use tilekiln_runtime::{Error, ErrorKind, Result};
pub use weights::Weights;

/// An error in what the caller gave.
fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
