//! Internal to tilekiln: lane IR to AMD code objects.
