//! W3C trace context: the header `traceparent`.

use http::{HeaderMap, HeaderName, HeaderValue};

pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

const SAMPLED: u8 = 1;
/// Says that the trace's id is random.
const RANDOM: u8 = 2;

const LENGTH: usize = 55;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TraceContext {
    pub trace: u128,
    pub span: u64,
    flags: u8,
}

impl TraceContext {
    /// A new trace, which is not sampled.
    #[inline]
    pub fn random() -> Self {
        Self { trace: fastrand::u128(1..), span: fastrand::u64(1..), flags: 0 }
    }

    /// `None` unless there is exactly one such header, and it is valid.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut all = headers.get_all(TRACEPARENT).into_iter();
        let (text, rest) = all.next().filter(|_| all.next().is_none())?.to_str().ok()?.split_at_checked(LENGTH)?;
        let mut fields = text.split('-');
        let mut number = |digits| {
            let is_hex = |field: &str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(|field| field.len() == digits && is_hex(field))?, 16).ok()
        };
        let (version, trace, span, flags) = (number(2)?, number(32)?, number(16)? as u64, number(2)? as u8);
        // A later version may add fields.
        let has_ended = rest.is_empty() || (version > 0 && rest.starts_with('-'));
        (has_ended && version != 0xff && trace != 0 && span != 0).then_some(Self { trace, span, flags })
    }

    /// The context of a span below `parent`, if it is to be recorded. Below a rate of 1, the parent's sampling flag
    /// decides.
    pub(crate) fn sample(parent: Option<Self>, rate: f64) -> Option<Self> {
        let is_sampled =
            rate >= 1.0 || parent.map_or_else(|| fastrand::f64() < rate, |parent| parent.flags & SAMPLED != 0);
        is_sampled.then(|| {
            let Self { trace, flags, .. } = parent.unwrap_or_else(Self::random);
            Self { trace, span: fastrand::u64(1..), flags: flags & RANDOM | SAMPLED }
        })
    }

    #[inline]
    pub fn header(self) -> Option<HeaderValue> {
        let mut text = *b"00-00000000000000000000000000000000-0000000000000000-00";
        hex::encode_to_slice(self.trace.to_be_bytes(), &mut text[3..35]).ok()?;
        hex::encode_to_slice(self.span.to_be_bytes(), &mut text[36..52]).ok()?;
        hex::encode_to_slice([self.flags], &mut text[53..]).ok()?;
        HeaderValue::from_bytes(&text).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const GOOD: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

    fn read(values: &[&str]) -> Option<TraceContext> {
        TraceContext::of(&values.iter().map(|value| (TRACEPARENT, value.parse().unwrap())).collect())
    }

    #[test]
    fn only_one_valid_header_is_a_context() {
        assert_eq!(read(&[GOOD]).unwrap().header().unwrap(), GOOD);
        assert_eq!(read(&[&format!("01{}-more", &GOOD[2..])]), read(&[GOOD]));
        assert_eq!(read(&[GOOD, GOOD]), None);
        for bad in [
            &GOOD[1..],
            &GOOD.to_uppercase(),
            &format!("{GOOD}-more"),
            &format!("ff{}", &GOOD[2..]),
            &GOOD.replace("b7ad6b7169203331", "0000000000000000"),
            &GOOD.replace("-b7", "-+7"),
        ] {
            assert_eq!(read(&[bad]), None, "{bad}");
        }
    }

    #[test]
    fn parent_decides_unless_everything_is_sampled() {
        let (sampled, unsampled) = (read(&[GOOD]), Some(TraceContext::random()));
        let child = TraceContext::sample(sampled, f64::MIN_POSITIVE).unwrap();
        assert!(sampled.is_some_and(|parent| parent.trace == child.trace && parent.span != child.span));
        assert_eq!(TraceContext::sample(unsampled, 0.999), None);
        assert_eq!(TraceContext::sample(unsampled, 1.0).unwrap().flags, SAMPLED);
        fastrand::seed(1);
        let count = (0..1000).filter_map(|_| TraceContext::sample(None, 0.1)).count();
        assert!((60..140).contains(&count), "{count}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_context_survives_its_header(trace in 1..u128::MAX, span in 1..u64::MAX, flags in any::<u8>()) {
            let context = TraceContext { trace, span, flags };
            prop_assert_eq!(read(&[context.header().unwrap().to_str().unwrap()]), Some(context));
        }

        #[test]
        fn a_damaged_header_is_refused_or_passed_on_as_it_is(
            start in 0..=LENGTH,
            length in 0..3_usize,
            damage in "[-+0fF é]{0,2}",
        ) {
            let text = format!("{}{damage}{}", &GOOD[..start], &GOOD[LENGTH.min(start + length)..]);
            let mut headers = HeaderMap::new();
            headers.insert(TRACEPARENT, HeaderValue::from_bytes(text.as_bytes()).unwrap());
            if let Some(context) = TraceContext::of(&headers) {
                let header = context.header().unwrap();
                prop_assert_eq!(&header.to_str().unwrap()[2..], &text[2..LENGTH]);
            }
        }
    }
}
