//! Internal to tilekiln: lane IR to SPIR-V.
