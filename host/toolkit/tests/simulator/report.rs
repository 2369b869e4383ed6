use crate::harness::simulate;

#[test]
fn the_page_draws_each_policy_and_keeps_names_as_text() {
    let trace = "name,1,2\n<script>alert(1)</script>,1,0\nR&D,0,2\n";
    let page = simulate("kpa <i>=kpa", Some(trace)).unwrap().page;
    // The total and two revisions, for two policies, with two charts each.
    assert_eq!(page.matches("<svg").count(), 12);
    for text in ["&lt;script&gt;alert(1)&lt;/script&gt;", "R&amp;D", "<td>&lt;i&gt;</td>"] {
        assert!(page.contains(text), "{text}");
    }
    for markup in ["<script", "<i>", "src=", "href=", "NaN", "inf"] {
        assert!(!page.contains(markup), "{markup}");
    }
}
