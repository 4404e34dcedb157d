//! The planner, judged by code that shares nothing with it.

mod cases;
mod faults;
mod generator;
mod model;
mod properties;
mod targets;
