//! The folders of `src` import only what `docs/contributing.md` allows, and no files form a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{
    Attribute, Item, UseTree,
    visit::{self, Visit},
};

use crate::support::repository;

/// A folder may import the folders before it, unless `may_import` allows fewer.
const FOLDERS: &[&str] = &[
    "policy",
    "decide",
    "io",
    "runtimes",
    "cluster",
    "metrics",
    "ingress",
    "observe",
    "act",
    "publish",
    "controller",
    "simulate",
    "report",
    "cli",
];

fn may_import(from: &str, to: &str) -> bool {
    let place = |folder| FOLDERS.iter().position(|known| *known == folder);
    let place = |folder| place(folder).unwrap_or_else(|| panic!("src/{folder} has no place"));
    from == to
        || match from {
            "decide" => to == "policy",
            "io" => false,
            "runtimes" | "cluster" => ["policy", "io"].contains(&to),
            "metrics" => ["policy", "io", "runtimes"].contains(&to),
            "publish" => ["policy", "runtimes", "decide"].contains(&to),
            _ => place(to) < place(from),
        }
}

/// Such as `["ingress", "traefik"]`.
type ModulePath = Vec<String>;

/// One file, without its tests.
#[derive(Default)]
struct Module {
    defines: BTreeSet<String>,
    /// The name that each `use` brings in, `*` for a glob, and the path as written.
    uses: Vec<(String, Vec<String>)>,
    /// Every other path in the code.
    mentions: Vec<Vec<String>>,
}

fn is_test(attributes: &[Attribute]) -> bool {
    let conditions = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("cfg"));
    conditions
        .filter_map(|attribute| attribute.parse_args::<syn::Ident>().ok())
        .any(|condition| condition == "test")
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: Vec<String>) {
        let (name, original) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.add_use(tree, path.clone()));
            }
            UseTree::Glob(_) => return self.uses.push(("*".into(), path)),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.rename, &leaf.ident),
        };
        path.extend((original != "self").then(|| original.to_string()));
        let name = if name == "self" {
            path[path.len() - 1].clone()
        } else {
            name.to_string()
        };
        self.uses.push((name, path));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Mod(module) if is_test(&module.attrs) => return,
            Item::Use(import) => return self.add_use(&import.tree, Vec::new()),
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.defines.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let steps = path.segments.iter().map(|step| step.ident.to_string());
        self.mentions.push(steps.collect());
        visit::visit_path(self, path);
    }

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    fn read(source: &Path) -> Self {
        let mut all = Self::default();
        all.add(source, &source.join("lib.rs"), Vec::new());
        all
    }

    fn add(&mut self, folder: &Path, file: &Path, path: ModulePath) {
        let file = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
        for item in &file.items {
            if let Item::Mod(child) = item
                && child.content.is_none()
                && !is_test(&child.attrs)
            {
                let name = child.ident.to_string();
                let folder = folder.join(&name);
                let file = if folder.is_dir() {
                    folder.join("mod.rs")
                } else {
                    folder.with_extension("rs")
                };
                self.add(&folder, &file, [path.clone(), vec![name]].concat());
            }
        }
        self.0.entry(path).or_default().visit_file(&file);
    }

    /// The file that defines what `path` names inside `module`, through any re-exports.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<ModulePath> {
        let Some((first, rest)) = path.split_first() else {
            return Some(module.to_vec());
        };
        let (here, child) = (
            &self.0[module],
            [module, std::slice::from_ref(first)].concat(),
        );
        match first.as_str() {
            "crate" => return self.resolve(&[], rest),
            "super" => return self.resolve(module.split_last()?.1, rest),
            "self" => return self.resolve(module, rest),
            _ if self.0.contains_key(&child) && !rest.is_empty() => {
                return self.resolve(&child, rest);
            }
            _ if here.defines.contains(first) => return Some(module.to_vec()),
            _ => {}
        }
        if let Some((_, origin)) = here
            .uses
            .iter()
            .find(|(name, origin)| name == first && origin[0] != *first)
        {
            return self.resolve(module, &[origin, rest].concat());
        }
        if self.0.contains_key(&child) {
            return Some(child);
        }
        let globs = here.uses.iter().filter(|(name, _)| name == "*");
        let children = globs.map(|(_, origin)| [module, origin].concat());
        // The policy's root type is defined by a macro, beside its spec.
        let wanted = if first == "StarvationPolicy" {
            "PolicySpec"
        } else {
            first
        };
        children.into_iter().find(|child| {
            self.0
                .get(child)
                .is_some_and(|module| module.defines.contains(wanted))
        })
    }

    /// The files that each file takes something from. A re-export takes nothing.
    fn imports(&self) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
        let of = |(at, module): (&ModulePath, &Module)| {
            let is_outward = |path: &&Vec<String>| ["crate", "super"].contains(&path[0].as_str());
            let uses = module.uses.iter().map(|(_, path)| path).filter(is_outward);
            let mentions = module.mentions.iter().filter(|path| *path != &["self"]);
            let found = uses
                .chain(mentions)
                .filter_map(|path| self.resolve(at, path));
            (at.clone(), found.filter(|to| to != at).collect())
        };
        self.0.iter().map(of).collect()
    }

    fn wrong_way(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (from, all) in self.imports().iter().filter(|(from, _)| !from.is_empty()) {
            let wrong = all
                .iter()
                .filter(|to| to.first().is_none_or(|to| !may_import(&from[0], to)));
            found.extend(wrong.map(|to| format!("{} -> {}", from.join("::"), to.join("::"))));
        }
        found
    }

    /// The files on circles, and between them.
    fn circles(&self) -> Vec<String> {
        let mut left = self.imports();
        loop {
            let before = left.clone();
            left.retain(|file, imports| {
                imports.retain(|to| before.contains_key(to));
                !imports.is_empty() && before.values().any(|all| all.contains(file))
            });
            if left.len() == before.len() {
                let edges = left
                    .iter()
                    .flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
                return edges
                    .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
                    .collect();
            }
        }
    }
}

#[test]
fn imports_go_one_way() {
    let source = Crate::read(&repository().join("src"));
    assert_eq!(source.wrong_way(), [""; 0]);
    assert_eq!(source.circles(), [""; 0]);
}

#[test]
fn a_wrong_import_is_found_through_re_exports() {
    let folder = tempfile::tempdir().unwrap();
    for (file, code) in [
        ("lib.rs", "mod act; mod decide;"),
        ("act/mod.rs", "mod a; mod b; pub use a::*; pub use b::B;"),
        ("act/a.rs", "use super::B; pub struct A;"),
        ("act/b.rs", "pub struct B(super::A);"),
        (
            "decide.rs",
            "fn f(_: crate::act::A) {} #[cfg(test)] mod tests { use crate::act::B; }",
        ),
    ] {
        fs::create_dir_all(folder.path().join("act")).unwrap();
        fs::write(folder.path().join(file), code).unwrap();
    }
    let source = Crate::read(folder.path());
    assert_eq!(source.wrong_way(), ["decide -> act::a"]);
    assert_eq!(source.circles(), ["act::a -> act::b", "act::b -> act::a"]);
}
