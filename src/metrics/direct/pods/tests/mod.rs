mod fuzz;
mod presets;
mod reader;
mod reading;
