mod both;
mod histograms;
mod pages;
mod proxies;
mod rules;
pub mod support;
mod usage;
