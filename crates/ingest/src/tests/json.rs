use super::*;

#[tokio::test]
async fn paths_that_end_in_the_same_key_need_a_schema() {
    let root = folder(&[("f", br#"{"a": {"x": 1}, "b": {"x": 2}}"#)]);
    let paths = ("jsonpaths", r#"["$.a.x", "$.b.x"]"#);
    assert_fails(open(root.path(), "f", "json", &[paths]).await, "two columns named `x`");
    let options = [paths, ("csv_schema", "a:int;b:int")];
    assert_eq!(read(root.path(), "f", "json", &options).await.unwrap(), ["1|2"]);
}
