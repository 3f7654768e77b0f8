//! Recovers names in the source from those that Java, Kotlin, Scala, Groovy and Clojure generate.

/// What compilers put between the `$` signs of a class's name.
const CLASS_MARKS: [&str; 5] = ["Companion", "DefaultImpls", "anon", "anonfun", "inlined"];
/// What compilers put before the name of the method that a lambda or an accessor belongs to.
const METHOD_MARKS: [&str; 3] = ["access", "anonfun", "lambda"];

/// `Class.method`, of the method whose source contains the frame's code.
pub fn source_name(class: &str, method: &str) -> String {
    let class = class.rsplit('.').next().unwrap_or_default();
    let mut parts = class.split('$');
    let mut class = parts.next().unwrap_or_default();
    // An anonymous class is a number, and a local one has a number before its name.
    let parts = parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    for part in parts.filter(|part| !part.is_empty() && !CLASS_MARKS.contains(part)) {
        // The class of a lambda or a coroutine is named after the method that holds it.
        if !part.starts_with(char::is_uppercase) {
            return format!("{class}.{}", enclosing_method(part));
        }
        class = part;
    }
    format!("{class}.{}", source_method(method))
}

/// Gives `fetch` for `_fetch_closure1`, which is Groovy's name for a closure in that method.
fn enclosing_method(part: &str) -> &str {
    let closure = part
        .strip_prefix('_')
        .and_then(|rest| rest.rsplit_once("_closure"));
    closure.map_or(part, |(method, _)| method)
}

fn source_method(method: &str) -> &str {
    // Scala puts the class's full name before a private method that an inner class calls.
    let method = match method.split_once("$$") {
        Some((_, private)) if !private.starts_with("anon") => private,
        _ => method,
    };
    let mut parts = method.split('$');
    let name = parts.find(|part| !part.is_empty() && !METHOD_MARKS.contains(part));
    // Kotlin adds a hash after a dash if a parameter is of a value class.
    name.unwrap_or(method).split('-').next().unwrap_or_default()
}
