//! The planner, judged by code that shares nothing with it.

mod cases;
mod generator;
mod model;
mod properties;
mod targets;
