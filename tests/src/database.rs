use std::path::Path;

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqliteConnection, sqlite::SqliteConnectOptions,
};
use tokio::runtime::Runtime;

/// A SQLite file opened behind the daemon's back.
pub struct Database {
    runtime: Runtime,
    connection: SqliteConnection,
}

impl Database {
    pub fn open(path: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime");
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true);
        let connection = runtime
            .block_on(options.connect())
            .expect("open the database");
        Self {
            runtime,
            connection,
        }
    }

    #[track_caller]
    pub fn execute(&mut self, sql: &str) {
        let statements = sqlx::query(AssertSqlSafe(sql)).execute(&mut self.connection);
        self.runtime.block_on(statements).expect("the SQL runs");
    }

    pub fn number(&mut self, sql: &str) -> i64 {
        let query = sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut self.connection);
        self.runtime
            .block_on(query)
            .expect("the SQL gives a number")
    }

    pub fn close(self) {
        self.runtime
            .block_on(self.connection.close())
            .expect("close the database");
    }
}
