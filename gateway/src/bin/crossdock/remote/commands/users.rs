//! `crossdock users`, over RabbitMQ's routes. It never prints a stored hash.

use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Value, json};

use super::Run;
use crate::remote::api::Api;
use crate::remote::failure::{Exit, Result};
use crate::remote::output::Output;
use crate::remote::secrets::new_password;
use crate::remote::table::{Column, Form, plain};
use crate::remote::target::Target;

const NEW_PASSWORD: &str = "The password is asked for, or is the first line of standard input.";

const COLUMNS: &[Column] = &[
    Column("NAME", "/name", Form::Text),
    Column("ROLES", "/roles", Form::Text),
    Column("PERMISSIONS", "/permissions", Form::With(permissions)),
];

#[derive(Args)]
pub(crate) struct Users {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the users, with their roles and permissions (the default)
    List,
    /// Add a user, who reaches no virtual host until a grant
    #[command(after_help = NEW_PASSWORD)]
    Add {
        name: String,
        /// Such as administrator, monitoring, management, or one that `[[security]]` names; it may be repeated
        #[arg(long = "role", short, value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<String>,
    },
    /// Delete a user, and end their connections
    Delete { name: String },
    /// Change a user's password
    #[command(after_help = NEW_PASSWORD)]
    Password { name: String },
    /// Set a user's permission in the virtual host, in place of any that they had there
    Grant {
        name: String,
        #[command(flatten)]
        rights: Rights,
    },
    /// Take away a user's permission in the virtual host
    Revoke { name: String },
    /// Hash a password for `password-hash` in the configuration file, with no broker
    #[command(after_help = NEW_PASSWORD)]
    Hash,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
struct Rights {
    /// Every right to every name
    #[arg(long, conflicts_with_all = ["create", "read", "write"])]
    all: bool,
    /// The names that they may create, change and delete
    #[arg(long, alias = "configure", value_name = "REGEX")]
    create: Option<String>,
    /// The names that they may read from
    #[arg(long, value_name = "REGEX")]
    read: Option<String>,
    /// The names that they may write to
    #[arg(long, value_name = "REGEX")]
    write: Option<String>,
}

impl Run for Users {
    async fn run(self, target: &Target, output: &Output) -> Result<()> {
        let host = target.host();
        let (name, sentence) = match self.action.unwrap_or(Action::List) {
            Action::List => return output.list(list(&target.api()?).await?, COLUMNS, "No users."),
            Action::Hash => {
                let hash = crossdock::hash_password(&new_password()?);
                return output.outcome(&json!({ "password_hash": hash }), &hash);
            }
            Action::Add { name, roles } => {
                add(&target.api()?, &name, &roles).await?;
                (name.clone(), format!("Added {name}"))
            }
            Action::Delete { name } => {
                target.api()?.request(Method::DELETE, &["api", "users", &name]).send().await?;
                (name.clone(), format!("Deleted {name}"))
            }
            Action::Password { name } => {
                let api = target.api()?;
                put(&api, &name, &find(&api, &name).await?["tags"]).await?;
                (name.clone(), format!("Changed the password of {name}"))
            }
            Action::Grant { name, rights } => {
                let (api, permission) = (target.api()?, rights.into_permission());
                api.request(Method::PUT, &["api", "permissions", host, &name]).json(&permission).send().await?;
                (name.clone(), format!("Set the permission of {name} in {host}"))
            }
            Action::Revoke { name } => {
                target.api()?.request(Method::DELETE, &["api", "permissions", host, &name]).send().await?;
                (name.clone(), format!("Revoked the permission of {name} in {host}"))
            }
        };
        output.outcome(&json!({ "name": name }), &sentence)
    }
}

impl Rights {
    fn into_permission(self) -> Value {
        let otherwise = if self.all { ".*" } else { "" };
        let [configure, read, write] =
            [self.create, self.read, self.write].map(|pattern| pattern.unwrap_or_else(|| otherwise.into()));
        json!({ "configure": configure, "read": read, "write": write })
    }
}

async fn list(api: &Api) -> Result<Vec<Value>> {
    let users: Vec<Value> = api.request(Method::GET, &["api", "users"]).fetch().await?;
    let all: Vec<Value> = api.request(Method::GET, &["api", "permissions"]).fetch().await?;
    let describe = |user: &Value| {
        let theirs = all.iter().filter(|permission| permission["user"] == user["name"]).map(
            |it| json!({ "vhost": it["vhost"], "create": it["configure"], "read": it["read"], "write": it["write"] }),
        );
        json!({ "name": user["name"], "roles": user["tags"], "permissions": theirs.collect::<Value>() })
    };
    Ok(users.iter().map(describe).collect())
}

/// The route would replace a user of that name.
async fn add(api: &Api, name: &str, roles: &[String]) -> Result<()> {
    match find(api, name).await {
        Ok(_) => Err(Exit::Failed.because(format!("there is already a user {name:?}; see `crossdock users password`"))),
        Err(failure) if failure.exit == Exit::NotFound => put(api, name, &json!(roles)).await,
        Err(failure) => Err(failure),
    }
}

async fn find(api: &Api, name: &str) -> Result<Value> {
    api.request(Method::GET, &["api", "users", name]).fetch().await
}

async fn put(api: &Api, name: &str, roles: &Value) -> Result<()> {
    let user = json!({ "password": new_password()?, "tags": roles });
    api.request(Method::PUT, &["api", "users", name]).json(&user).send().await
}

fn permissions(permissions: &Value) -> String {
    let describe = |permission: &Value| {
        let rights = ["create", "read", "write"].map(|right| (right, plain(&permission[right])));
        let granted = rights.iter().filter(|(_, pattern)| !pattern.is_empty());
        let granted: Vec<_> = granted.map(|(right, pattern)| format!("{right} {pattern}")).collect();
        format!("{} ({})", plain(&permission["vhost"]), granted.join(", "))
    };
    permissions.as_array().into_iter().flatten().map(describe).collect::<Vec<_>>().join("; ")
}
