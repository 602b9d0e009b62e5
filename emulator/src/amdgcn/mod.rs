//! Executes linked AMD code objects.
