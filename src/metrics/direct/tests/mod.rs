mod both;
mod histograms;
mod pages;
mod proxies;
mod rules;
mod sidecars;
pub mod support;
mod usage;
