//! The order, the holds and the postponement, on a paused clock. The proxy's tests run these against its queue.

use futures::FutureExt;

use super::*;

const MOMENT: Duration = Duration::from_millis(10);
const FIRST: Order = Order::Sleep { since: 1 };

struct Prompt;

impl Sleeper for Prompt {
    async fn sleep(&mut self) {}
    async fn wake(&mut self) {}
}

fn running() -> Standby {
    let standby = Standby::default();
    let runner = standby.clone();
    tokio::spawn(async move { runner.run(Prompt).await });
    standby.set_can_sleep(true);
    standby
}

async fn phase_after(standby: &Standby, time: Duration) -> Phase {
    sleep(time).await;
    standby.phase()
}

#[tokio::test(start_paused = true)]
async fn app_sleeps_only_when_ordered_and_ready_and_released() {
    let standby = running();
    let mut hold = Box::pin(standby.hold());
    assert_eq!(hold.next().await, Some(ToHolder::Awake { has_woken: false }));
    standby.set_can_sleep(false);
    standby.set_order(FIRST);
    assert_eq!(hold.next().now_or_never(), None);
    standby.set_can_sleep(true);
    assert_eq!([hold.next().await, hold.next().await], [Some(ToHolder::Release); 2]);
    assert_eq!(standby.phase(), Phase::Awake);
    drop(hold);
    assert_eq!(phase_after(&standby, MOMENT).await, Phase::Asleep);
    standby.set_order(Order::Wake);
    assert_eq!(phase_after(&standby, MOMENT).await, Phase::Awake);
}

#[tokio::test(start_paused = true)]
async fn request_postpones_an_order_that_no_controller_withdraws_but_not_the_next_order() {
    let standby = running();
    standby.set_order(FIRST);
    for next_order in [FIRST, Order::Sleep { since: 2 }] {
        assert_eq!(phase_after(&standby, MOMENT * 2).await, Phase::Asleep);
        assert_eq!(pin!(standby.hold()).next().await, Some(ToHolder::Awake { has_woken: true }));
        standby.set_order(next_order);
        if next_order == FIRST {
            assert_eq!(phase_after(&standby, POSTPONEMENT - MOMENT).await, Phase::Awake);
        }
    }
    assert_eq!(phase_after(&standby, MOMENT).await, Phase::Asleep);
}
