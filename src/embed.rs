//! Heaviside inside another program.
