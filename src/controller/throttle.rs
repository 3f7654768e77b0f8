//! Lets passes start a few at a time.
//!
//! One scrape wakes every worker. Without a throttle, all of their passes would run before the
//! lease, the watches or a service in an episode got another turn.

use tokio::{sync::Semaphore, task::yield_now};

const AT_ONCE: usize = 4;

/// One queue for policies in an episode and one for calm policies, each first come, first served.
pub struct Throttle {
    in_episode: Semaphore,
    calm: Semaphore,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            in_episode: Semaphore::new(AT_ONCE),
            calm: Semaphore::new(AT_ONCE),
        }
    }
}

impl Throttle {
    /// Waits for the pass's turn. The permit is returned before the pass begins, so a pass that
    /// waits for a write holds up no other pass.
    pub async fn wait(&self, is_in_episode: bool) {
        let queue = if is_in_episode {
            &self.in_episode
        } else {
            &self.calm
        };
        let _permit = queue.acquire().await;
        yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use tokio::task::JoinSet;

    use super::*;

    #[tokio::test]
    async fn a_policy_in_an_episode_does_not_wait_for_a_crowd_of_calm_ones() {
        const CROWD: usize = 1000;
        let (throttle, begun) = (Arc::<Throttle>::default(), Arc::<AtomicUsize>::default());
        let pass = |is_in_episode| {
            let (throttle, begun) = (throttle.clone(), begun.clone());
            async move {
                throttle.wait(is_in_episode).await;
                begun.fetch_add(1, Relaxed)
            }
        };
        let calm: JoinSet<_> = (0..CROWD).map(|_| pass(false)).collect();
        let ahead = tokio::spawn(pass(true)).await.unwrap();
        assert!(ahead < CROWD / 10, "{ahead} passes went first");
        assert_eq!(calm.join_all().await.len(), CROWD);
    }
}
