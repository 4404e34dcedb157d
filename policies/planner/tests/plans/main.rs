//! The planner, judged by code that shares nothing with it.

mod cases;
mod dirs;
mod faults;
mod generator;
mod limits;
mod model;
mod peaks;
mod properties;
mod targets;
