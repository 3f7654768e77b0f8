//! Follows `docs/getting-started.md` as a reader would: runs each of its `sh` blocks as written, and
//! holds the output against the `text` block that follows.
//!
//! Two blocks are not run. That of "Your names" gets this test's values. That of "Build" is skipped,
//! since Cargo has built the binary and the lab builds the image from the same Dockerfile.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::*;

/// What the page puts in the place of output that differs from run to run.
const GAP: char = '…';

struct Step<'a> {
    section: &'a str,
    script: &'a str,
    shown: Option<&'a str>,
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for section in page.split("\n## ").skip(1) {
        let (heading, body) = section.split_once('\n').unwrap();
        for block in body.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", script) => steps.push(Step {
                    section: heading.trim_start_matches(|c: char| !c.is_alphabetic()),
                    script,
                    shown: None,
                }),
                ("text", shown) => steps.last_mut().unwrap().shown = Some(shown),
                ("yaml", _) => {}
                (language, _) => panic!("{heading} has a block in {language:?}, which is not run"),
            }
        }
    }
    steps
}

/// Whether `printed` has all that is `shown`, in that order, however it is padded and wrapped.
fn has_excerpt(printed: &str, shown: &str) -> Result<(), String> {
    let squeeze = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let whole = squeeze(printed);
    let mut rest = whole.as_str();
    for piece in shown.split([GAP, '\n']).map(squeeze) {
        let found = rest.split_once(&piece);
        (_, rest) = found.ok_or_else(|| format!("no {piece:?} in its place in:\n{printed}"))?;
    }
    Ok(())
}

/// A shell in a stand-in for the checkout, so that the files which the page writes are thrown away.
struct Reader<'a> {
    cluster: &'a Cluster,
    folder: tempfile::TempDir,
    names: [(&'static str, &'a str); 6],
}

impl Reader<'_> {
    async fn run(&self, script: &str) -> Result<String, String> {
        let binary = unstarve();
        let installed = Path::new(&binary).parent().unwrap().display();
        let path = format!("{installed}:{}", std::env::var("PATH").unwrap());
        let mut bash = self.cluster.command("bash");
        bash.current_dir(&self.folder).env("PATH", path);
        bash.envs(self.names);
        output(bash.args(["-euo", "pipefail", "-c", script]), "").await
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run make test"]
async fn the_page_leads_from_the_install_to_a_rescue() {
    let (ops, edge, shop) = tokio::join!(
        Namespace::new("start-ops"),
        Namespace::new("start-edge"),
        Namespace::new("start-shop")
    );
    // The page assumes that the reader has this service. A pod carries 10 requests a second. The
    // requests are short, so that even on a busy machine the suggested objective is well under the
    // callers' time-out.
    let orders = Orders::new()
        .env("THREADS", 2)
        .env("BLOCK_MS", 200)
        .replicas(1);
    let proxy = TraefikPods::new().watching(&shop);
    let (traefik, (), _) = tokio::join!(
        proxy.deploy(&edge),
        orders.apply(&shop),
        Release::packaged()
    );
    shop.wait_until_ready("orders").await;
    traefik.wait_for_route(&format!("{shop}.lab")).await;
    let traffic = |rate: f64| {
        let load = Load::to(&shop).through(&traefik);
        load.phase(rate, secs(600)).start()
    };
    let _usual = traffic(3.0);

    let reader = Reader {
        cluster: shop.cluster(),
        folder: tempfile::tempdir().unwrap(),
        names: [
            ("IMAGE", "lab.local/unstarve"),
            ("TAG", "test"),
            ("OPERATOR_NAMESPACE", ops.name()),
            ("TRAEFIK_NAMESPACE", edge.name()),
            ("NAMESPACE", shop.name()),
            ("SERVICE", "orders"),
        ],
    };
    for name in ["charts", "crds"] {
        symlink(repository().join(name), reader.folder.path().join(name)).unwrap();
    }

    let page = std::fs::read_to_string(repository().join("docs/getting-started.md")).unwrap();
    let mut spike = None;
    for step in steps(&page) {
        match step.section {
            "Your names" => {
                let marked = step
                    .script
                    .lines()
                    .map(|line| line.split('=').next().unwrap());
                assert_eq!(Vec::from_iter(marked), reader.names.map(|(name, _)| name));
                continue;
            }
            "Build" => continue,
            "Enforce" => {
                assert_eq!(shop.replicas("orders").await, 1);
                assert!(shop.list("Middleware").await.is_empty());
            }
            "See an incident" if spike.is_none() => spike = Some(traffic(40.0)),
            _ => {}
        }
        let printed = match step.shown {
            // A block with shown output changes nothing in the cluster, so it is repeated until its
            // output matches.
            Some(shown) => {
                let shown = shown.replace("shop", shop.name());
                eventually(step.script, secs(120), async || {
                    let printed = reader.run(step.script).await?;
                    has_excerpt(&printed, &shown).map(|()| printed)
                })
                .await
            }
            None => (reader.run(step.script).await)
                .unwrap_or_else(|error| panic!("{}\n{error}", step.script)),
        };
        println!("$ {}{printed}", step.script);
    }

    let answers = spike.expect("the page has an incident").record().total();
    assert!(answers.rejected > 0, "the limit turned nothing away");
    // What the page says that the uninstall leaves.
    assert!(shop.list("Middleware").await.is_empty());
    assert!(shop.replicas("orders").await > 1);
    assert_eq!(shop.policy("orders").await["spec"]["mode"], "Enforce");
}
