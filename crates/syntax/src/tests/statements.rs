use nerite_types::SqlType;

use super::*;
use crate::ast::*;

fn object(database: Option<&str>, name: &str) -> ObjectName {
    ObjectName { catalog: None, database: database.map(str::to_owned), name: name.to_owned() }
}

fn create_table(sql: &str) -> CreateTable {
    let Statement::CreateTable(table) = statement(sql) else { panic!("{sql} makes no table") };
    *table
}

#[test]
fn create_table_keeps_every_clause() {
    let parsed = create_table(
        "CREATE TABLE IF NOT EXISTS d.t (key int(11) NOT NULL COMMENT 'k', c CHAR DEFAULT -1.5 NULL,
           at DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3),) ENGINE=OLAP DUPLICATE KEY(`key`) COMMENT \"t\"
         DISTRIBUTED BY HASH(c) BUCKETS 96 PROPERTIES (\"replication_num\" = \"1\")",
    );
    let column = |name: &str, ty, nullable, default, comment: Option<&str>| ColumnDefinition {
        nullable,
        default,
        comment: comment.map(str::to_owned),
        ..ColumnDefinition::plain(name.to_owned(), ty)
    };
    let now = ColumnDefault::CurrentTimestamp { precision: 3 };
    let expected = CreateTable {
        name: object(Some("d"), "t"),
        if_not_exists: true,
        contents: TableContents::Columns {
            indexes: Vec::new(),
            query: None,
            columns: vec![
                column("key", SqlType::Int, false, None, Some("k")),
                column(
                    "c",
                    SqlType::Char { length: 1 },
                    true,
                    Some(ColumnDefault::Text("-1.5".into())),
                    None,
                ),
                column("at", SqlType::DateTime { precision: 3 }, true, Some(now), None),
            ],
        },
        options: TableOptions {
            engine: Some(TableEngine::Olap),
            key: Some(TableKey { model: TableModel::Duplicate, columns: names(&["key"]) }),
            comment: Some("t".to_owned()),
            distribution: Some(Distribution { hash_columns: names(&["c"]), buckets: Some(96) }),
            properties: vec![("replication_num".to_owned(), "1".to_owned())],
            ..TableOptions::default()
        },
    };
    assert_eq!(parsed, expected);
}

#[test]
fn create_table_as_takes_names_and_options() {
    let contents = |columns| TableContents::Query {
        columns: names(columns),
        query: Box::new(query("SELECT 1")),
    };
    assert_eq!(
        create_table("create table t (a) COMMENT '' as SELECT 1").contents,
        contents(&["a"])
    );
    assert_eq!(create_table("CREATE TABLE t (SELECT 1)").contents, contents(&[]));
}

#[test]
fn a_column_may_be_called_index() {
    let sql = "CREATE TABLE t (a INT, index VARCHAR(9), INDEX varchar (index))";
    let TableContents::Columns { columns, indexes, .. } = create_table(sql).contents else {
        panic!("no columns")
    };
    assert_eq!((columns[1].name.as_str(), indexes[0].name.as_str()), ("index", "varchar"));
}

#[test]
fn a_view_keeps_the_text_of_its_query() {
    let sql = "CREATE OR REPLACE VIEW v (a COMMENT 'x') AS  SELECT 1 /* one */ + 2 -- done\n;";
    let Statement::CreateView(view) = statement(sql) else { panic!("not a view") };
    assert_eq!(
        (view.mode, view.query_text.as_str()),
        (CreateMode::OrReplace, "SELECT 1 /* one */ + 2")
    );
    assert_eq!(view.query, query(&view.query_text));
    assert_eq!(view.columns, [ViewColumn { name: "a".to_owned(), comment: Some("x".to_owned()) }]);
}

#[test]
fn insert_tells_columns_from_a_query() {
    let insert =
        |columns, source| Insert { overwrite: None, label: None, columns: names(columns), source };
    let statement = |text: &str| match statement(text) {
        Statement::Write(write) => write.as_insert().unwrap().clone(),
        other => panic!("not a write: {other:?}"),
    };
    let values = InsertSource::Values(vec![vec![Some(expr("1")), None]]);
    assert_eq!(statement("INSERT INTO t (a, b) VALUES (1, DEFAULT)"), insert(&["a", "b"], values));
    for text in ["(SELECT 1)", "WITH label AS (SELECT 1) SELECT * FROM label"] {
        let source = InsertSource::Query(Box::new(query(text)));
        assert_eq!(statement(&format!("INSERT INTO t {text}")), insert(&[], source));
    }
}

#[test]
fn a_function_body_is_kept_as_written() {
    let body = "\nclass A: # it's ünïcode; /* \\n \"\n  x = 5 -- 2\n";
    let sql = format!(
        "CREATE GLOBAL AGGREGATE FUNCTION IF NOT EXISTS My_F(INT, ARRAY<ARRAY<INT>>) RETURNS BIGINT
         INTERMEDIATE STRING PROPERTIES (\"symbol\"=\"A\") AS$${body}$$;"
    );
    let array = |element| SqlType::Array(Box::new(element));
    let argument_types = vec![SqlType::Int, array(array(SqlType::Int))];
    let expected = CreateFunction {
        dry_run: false,
        signature: FunctionSignature { global: true, name: object(None, "my_f"), argument_types },
        mode: CreateMode::IfNotExists,
        kind: FunctionKind::Aggregate,
        return_type: SqlType::BigInt,
        intermediate_type: Some(SqlType::String),
        properties: vec![("symbol".to_owned(), "A".to_owned())],
        body: Some(body.to_owned()),
    };
    assert_eq!(statement(&sql), Statement::CreateFunction(Box::new(expected)));
}

#[test]
fn set_takes_scopes_bare_words_and_default() {
    let system =
        |scope, name: &str, value| Assignment::System { scope, name: name.to_owned(), value };
    let expected = vec![
        system(VariableScope::Global, "a", Some(string("ON"))),
        system(VariableScope::Global, "b", None),
        system(VariableScope::Session, "c", Some(expr("concat(@@c, 'x')"))),
        Assignment::User { name: "V".to_owned(), value: expr("NULL") },
    ];
    let sql = "SET GLOBAL A = ON, b = DEFAULT, @@c = concat(@@c, 'x'), @V := NULL";
    assert_eq!(statement(sql), Statement::Set(expected));
}

#[test]
fn other_spellings_become_the_plain_form() {
    for (written, meant) in [
        (
            "SET NAMES utf8 COLLATE 'utf8_bin'",
            "SET character_set_client = utf8, character_set_connection = utf8,
               character_set_results = utf8, collation_connection = utf8_bin",
        ),
        (
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
            "SET transaction_isolation = 'READ-COMMITTED', transaction_read_only = TRUE",
        ),
        ("SHOW FULL FIELDS IN t FROM d LIKE '%'", "SHOW FULL COLUMNS FROM d.t LIKE '%'"),
        ("ALTER TABLE t RENAME TO u", "ALTER TABLE t RENAME u"),
        ("ALTER TABLE t RENAME COLUMN a TO b", "ALTER TABLE t RENAME COLUMN a b"),
        ("ALTER TABLE t DROP ROLLUP a, b", "ALTER TABLE t DROP ROLLUP a, DROP ROLLUP b"),
        (
            "ALTER TABLE t ADD COLUMN (a INT, b INT) PROPERTIES ('timeout' = '9', 'k' = 'v')",
            "ALTER TABLE t ADD COLUMN a INT, ADD COLUMN b INT, SET ('k' = 'v')",
        ),
        ("SHOW schemas", "SHOW DATABASES"),
        ("DROP SCHEMA IF EXISTS d FORCE", "DROP DATABASE IF EXISTS d FORCE"),
        ("DROP LOCAL FUNCTION f()", "DROP FUNCTION F()"),
        ("DESC SELECT 1", "EXPLAIN SELECT 1"),
        ("KILL CONNECTION 7", "KILL 7"),
        ("COMMIT WORK", "COMMIT"),
    ] {
        assert_eq!(statement(written), statement(meant), "{written}");
    }
}

#[test]
fn short_statements_keep_their_parts() {
    let shop = DatabaseName { catalog: Some("internal".to_owned()), name: "shop".to_owned() };
    let filter = Some(ShowFilter::Where(expr("a = 1")));
    for (sql, expected) in [
        ("USE internal.shop", Statement::Use(shop.clone())),
        ("KILL QUERY 7", Statement::Kill { connection_id: 7, query_only: true }),
        ("KILL QUERY 'a-1'", Statement::KillQuery { query_id: "a-1".into() }),
        (
            "DESCRIBE `d`.`select * from t`",
            Statement::Describe(object(Some("d"), "select * from t")),
        ),
        ("DESC function", Statement::Describe(object(None, "function"))),
        ("DROP VIEW IF EXISTS v", Statement::DropView { name: object(None, "v"), if_exists: true }),
        (
            "SHOW FULL TABLES FROM internal.shop WHERE a = 1",
            Statement::Show(Show::Tables { full: true, database: Some(shop), filter }),
        ),
        (
            "SHOW GLOBAL FULL FUNCTIONS",
            Statement::Show(Show::Functions {
                global: true,
                builtin: false,
                full: true,
                database: None,
                filter: None,
            }),
        ),
        ("show python versions", Statement::Show(Show::PythonVersions)),
    ] {
        assert_eq!(statement(sql), expected, "{sql}");
    }
    assert!(matches!(statement("DESC FUNCTION f('a' = 'b')"), Statement::DescribeFunction(_)));
}
