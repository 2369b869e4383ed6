use std::{fs, path::Path, time::Duration};

use super::*;

const EMPTY: &[u8] = b"\0asm\x0d\0\x01\0";

fn store(directory: &Path, budget: u64) -> (CodeStore, Engine, Vec<u8>) {
    let engine = Engine::new(&crate::engine::config()).unwrap();
    let code = engine.precompile_component(EMPTY).unwrap();
    (CodeStore::new(Some(directory.to_owned().into()), &engine, &Budget::new(budget)), engine, code)
}

#[test]
fn only_intact_code_is_loaded() {
    let directory = tempfile::tempdir().unwrap();
    let ((store, engine, code), key, other) = (store(directory.path(), 0), [1; 32], [2; 32]);
    let path = |key: Key| directory.path().join(hex::encode(key));
    store.write(other, &code, false, |_| true).unwrap();
    let known = store.write(key, &code, true, |_| true).unwrap();
    let fits_pool = |key, known| store.load(&engine, key, known).unwrap().map(|(_, entry)| entry.fits_pool);
    assert_eq!(
        [fits_pool(key, None), fits_pool(other, None), fits_pool([3; 32], None)],
        [Some(true), Some(false), None]
    );

    let valid = fs::read(path(key)).unwrap();
    let flipped = (0..valid.len()).step_by(31).chain([code.len()]).map(|index| {
        let mut file = valid.clone();
        file[index] ^= 1 << (index % 8);
        file
    });
    let cut = [0, 32, 33, valid.len() / 2, valid.len() - 1].map(|length| valid[..length].to_vec());
    for damaged in cut.into_iter().chain(flipped).chain([fs::read(path(other)).unwrap()]) {
        fs::write(path(key), damaged).unwrap();
        assert_eq!(fits_pool(key, None), None);
    }
    fs::write(path(key), &valid[1..]).unwrap();
    assert_eq!(fits_pool(key, Some(known)), None);
}

#[test]
fn code_that_the_disk_refuses_stays_in_memory_up_to_a_limit() {
    let in_the_way = tempfile::NamedTempFile::new().unwrap();
    let bytes = store(in_the_way.path(), 0).2.len() as u64;
    let (store, engine, code) = store(in_the_way.path(), bytes * IN_MEMORY_DIVISOR);
    let entry = store.write([1; 32], &code, true, |_| true).unwrap();
    assert!(store.load(&engine, [1; 32], Some(entry.clone())).unwrap().is_some());

    let Err(error) = store.write([2; 32], &code, true, |_| true) else { panic!("it fits") };
    assert!(!error.is_permanent() && error.to_string().contains(in_the_way.path().to_str().unwrap()), "{error}");
    drop(entry);
    assert!(store.write([2; 32], &code, true, |_| true).is_ok());
}

#[test]
fn pruning_keeps_the_code_in_use_and_the_newest_of_the_rest() {
    let directory = tempfile::tempdir().unwrap();
    let (store, _, code) = store(directory.path(), 0);
    let source = |age: u8| format!("app@sha256:{age}");
    for age in 1..=4 {
        store.write([age; 32], &code, true, |_| true).unwrap();
        store.remember(&source(age), [age; 32]);
        store.open([age; 32]).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age.into())).unwrap();
    }
    store.prune(2 * code.len() as u64, |key| key[0] == 4);
    let kept = [1, 2, 3, 4].map(|age| (store.open([age; 32]).is_ok(), store.recall(&source(age)).is_some()));
    assert_eq!(kept, [(true, true), (false, false), (false, false), (true, true)]);

    store.remember("app:latest", [1; 32]);
    assert_eq!(store.recall("app:latest"), None);
}
