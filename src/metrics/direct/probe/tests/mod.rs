mod schedule;
mod servers;
