//! Where a large state is freed.

use std::cell::Cell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use storage_commit::{Action, Clash, Engine, Isolation, Log, State};

use crate::store::{TABLE, private_store};

thread_local! {
    static FREED_HERE: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Texts(Vec<Arc<Text>>);

#[derive(Clone, Serialize, Deserialize)]
struct Text(String);

#[derive(Clone, Serialize, Deserialize)]
struct Add(usize);

impl Drop for Text {
    fn drop(&mut self) {
        FREED_HERE.set(FREED_HERE.get() + self.0.len());
    }
}

impl State for Texts {
    const NAME: &'static str = "texts/1";
    type Change = Add;

    fn apply(&mut self, Add(len): &Add) -> Result<(), Clash> {
        self.0.push(Arc::new(Text("x".repeat(*len))));
        Ok(())
    }

    fn weight(&self) -> u64 {
        self.0.iter().map(|text| text.0.len() as u64).sum()
    }
}

impl Action<Texts> for Add {
    fn name(&self) -> &str {
        "add"
    }

    fn check(&self, _: &Add, _: Isolation) -> Result<(), Clash> {
        Ok(())
    }

    fn plan(&self, _: &Texts) -> Result<Option<Add>, Clash> {
        Ok(Some(self.clone()))
    }
}

#[tokio::test(start_paused = true)]
async fn an_expiry_frees_the_state_that_it_loaded_off_the_runtimes_thread() {
    let engine = Engine::<Log<Texts>>::open(&private_store(), TABLE)
        .await
        .unwrap();
    for len in [1 << 20, 0, 0] {
        engine
            .commit(engine.transaction().action(Add(len)))
            .await
            .unwrap();
    }
    FREED_HERE.set(0);
    assert_eq!(engine.log().expire(2).await.unwrap().boundary, 2);
    assert_eq!(FREED_HERE.get(), 0);
}
