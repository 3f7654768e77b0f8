//! How `unstarve suggest` recognises a runtime in a pod template.

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Detection {
    /// Programs that appear in a container's command or arguments, in lower case.
    pub programs: Vec<String>,
    /// Words, or runs of words, that appear anywhere in an image's repository or tag.
    image_words: Vec<String>,
    /// Names that count only if they are the whole last part of an image's repository.
    image_names: Vec<String>,
    /// The starts of the names of environment variables.
    variable_prefixes: Vec<String>,
    /// The default ports of exporters that serve only this runtime.
    pub exporter_ports: Vec<u16>,
}

impl Detection {
    pub fn matches_image(&self, image: &str) -> bool {
        let image = image.split('@').next().unwrap_or_default().to_lowercase();
        // The registry's host name says nothing about the image.
        let path = match image.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) => path,
            _ => &image,
        };
        let words = format!(" {} ", path.replace(|c: char| !c.is_alphanumeric(), " "));
        let has_words = |wanted: &String| words.contains(&format!(" {wanted} "));
        let name_and_tag = path.rsplit('/').next().unwrap_or_default();
        let name = name_and_tag.split(':').next().unwrap_or_default();
        self.image_words.iter().any(has_words) || self.image_names.iter().any(|known| known == name)
    }

    pub fn matches_variable(&self, name: &str) -> bool {
        let mut prefixes = self.variable_prefixes.iter();
        prefixes.any(|prefix| name.starts_with(prefix))
    }
}
