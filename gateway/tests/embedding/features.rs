//! Settings that need a cargo feature. `interop-tests/release embed` runs this file in a build that has none.

use std::fs;

use crossdock::Config;

/// `settings` has the key to blame on its second line.
fn is_taken_only_with(feature: &str, is_built: bool, settings: &str) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("broker.toml");
    fs::write(&file, settings).unwrap();

    let checked = Config::from_file(&file).and_then(|config| config.check());

    if is_built {
        return checked.unwrap();
    }
    let mistake = checked.unwrap_err().to_string();
    assert!(mistake.starts_with(&format!("{}:2: ", file.display())), "{mistake}");
    assert!(mistake.contains(&format!("needs the cargo feature `{feature}`")), "{mistake}");
}

#[test]
fn an_sql_store_is_taken_or_refused_with_the_name_of_its_feature() {
    is_taken_only_with("sql", cfg!(feature = "sql"), "[store]\nkind = 'sql'\nurl = 'sqlite://broker.db'");
}

#[test]
fn a_directory_is_taken_or_refused_with_the_name_of_its_feature() {
    is_taken_only_with("ldap", cfg!(feature = "ldap"), "[login.ldap]\nurl = 'ldap://127.0.0.1'\nuser-base = 'o=dock'");
}

#[test]
fn a_cluster_is_taken_or_refused_with_the_name_of_its_feature() {
    let settings = "[cluster]\nnode = 'a'\nsecret = 'shared by the nodes'\nmembers = { a = '127.0.0.1:4747' }";
    is_taken_only_with("cluster", cfg!(feature = "cluster"), settings);
}

#[cfg(feature = "sql")]
#[tokio::test]
async fn a_data_folder_does_not_take_the_place_of_an_sql_store() {
    let folder = tempfile::tempdir().unwrap();
    let (file, data) = (folder.path().join("broker.toml"), folder.path().join("data"));
    let listeners =
        ["amqp", "stomp", "websocket", "http", "native", "quic"].map(|it| format!("{it} = 'off'\n")).concat();
    fs::write(&file, format!("[store]\nkind = 'sql'\nurl = 'sqlite://broker.db'\n[listeners]\n{listeners}")).unwrap();

    let builder = crossdock::Broker::builder().configure(|_| Config::from_file(&file).unwrap()).data_dir(&data);
    builder.start().await.unwrap().shutdown().await.unwrap();

    assert!(folder.path().join("broker.db").exists() && !data.join("format").exists());
}
