mod both;
mod histograms;
mod pages;
mod proxies;
mod rules;
pub(super) mod support;
mod usage;
