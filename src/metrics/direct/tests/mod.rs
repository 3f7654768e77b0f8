mod both;
mod histograms;
mod pages;
mod pods;
mod proxies;
mod rules;
mod runtimes;
pub(super) mod support;
mod usage;
