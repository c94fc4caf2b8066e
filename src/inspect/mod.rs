//! What `check` and `status` find out.
