use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};
use pintle_policy::Id;
use pintle_value::json;
use tokio::time::sleep;

use super::*;

const MEBIBYTE: usize = 1 << 20;

/// Objects of one MiB each, which take a millisecond to arrive.
fn objects(count: usize) -> impl Stream<Item = Result<Value, crate::Error>> {
    let object = Value::from("x".repeat(MEBIBYTE));
    stream::repeat(object).take(count).then(async |object| {
        sleep(Duration::from_millis(1)).await;
        Ok(object)
    })
}

#[tokio::test(start_paused = true)]
async fn equal_questions_share_only_a_call_that_began_after_they_were_asked() {
    let look_ups = LookUps::default();
    let calls = AtomicUsize::new(0);
    let call = || {
        let number = calls.fetch_add(1, Ordering::Relaxed) + 1;
        objects(1).map_ok(move |_| json!(number))
    };
    let answers = join_all((0..20).map(|_| look_ups.read("pods".into(), call))).await;
    let numbers: Vec<_> = answers
        .into_iter()
        .map(|answer| answer.unwrap().values[0].as_i64().unwrap())
        .collect();
    assert_eq!(numbers, [vec![1], vec![2; 19]].concat());
    assert_eq!(look_ups.read("pods".into(), call).await.unwrap().values[0], json!(3));
}

#[tokio::test(start_paused = true)]
async fn reads_that_do_not_fit_together_take_turns() {
    let look_ups = LookUps::new(&Pool::new(10 * MEBIBYTE));
    let holding = AtomicUsize::new(0);
    let evaluate = async |number: usize| {
        let answer = look_ups.read(number.to_string(), || objects(6)).await.unwrap();
        assert_eq!((answer.values.len(), holding.fetch_add(1, Ordering::Relaxed)), (6, 0));
        sleep(Duration::from_millis(100)).await;
        holding.fetch_sub(1, Ordering::Relaxed);
    };
    join_all((0..8).map(evaluate)).await;
}

#[tokio::test(start_paused = true)]
async fn a_read_without_room_says_what_to_do_and_small_ones_go_on() {
    let look_ups = LookUps::new(&Pool::new(10 * MEBIBYTE));
    let refusal = async |count| {
        look_ups
            .read("all".into(), || objects(count))
            .await
            .err()
            .unwrap()
            .to_string()
    };
    assert!(refusal(usize::MAX).await.contains("more than the 10 MiB"));
    let _held = look_ups.read("most".into(), || objects(10)).await.unwrap();
    assert!(refusal(2).await.contains("the memory for look-ups is in use"));
    assert!(
        look_ups
            .read("one".into(), || stream::iter([Ok(json!({"a": "b"}))]))
            .await
            .is_ok()
    );
}

#[test]
fn policies_that_hang_leave_slots_for_the_others() {
    let slots = Slots::default();
    let fill = |kind: &str, namespace: &str, name: &str| {
        let document =
            json!({"apiVersion": "kyverno.io/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}});
        let policy = Id::of(&document).unwrap();
        std::iter::from_fn(|| slots.take(Some(&policy)).ok()).collect::<Vec<_>>()
    };
    let held = [
        fill("ClusterPolicy", "", "a"),
        fill("Policy", "team", "a"),
        fill("Policy", "team", "b"),
    ];
    assert_eq!(held.each_ref().map(Vec::len), [200, 100, 0]);
    assert_eq!(fill("ClusterPolicy", "", "b").len(), 50);
    drop(held);
    assert_eq!(fill("Policy", "team", "b").len(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_read_is_measured_against_what_required_memory_has_left() {
    let budget = crate::Budget::of(96 * MEBIBYTE);
    let look_ups = LookUps::new(&budget.admission.look_ups);
    let mut charge = budget.required.charge();
    charge.resize(96 * MEBIBYTE);
    let refusal = look_ups.read("all".into(), || objects(8)).await.err().unwrap();
    assert!(refusal.to_string().contains("more than the 4 MiB"), "{refusal}");
    drop(charge);
    assert!(look_ups.read("all".into(), || objects(8)).await.is_ok());
}
