//! Internal to tilekiln: lane IR to PTX.
