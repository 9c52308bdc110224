//! The settings of a server or a worker: a flag beats its variable, which beats the file, which
//! beats the default. One definition serves all three, so they cannot drift apart.

mod secrets;
mod values;

use std::fs;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use nerite_engine::EngineConfig;
use nerite_http::HttpConfig;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::secrets::{CLUSTER_SECRET_VARIABLE, ROOT_PASSWORD_VARIABLE, Secrets};
pub use self::values::{ByteSize, Data, Folder};
use crate::failure::Failure;
use crate::log::LogFormat;

#[derive(Args)]
pub struct ServeArguments {
    #[command(flatten)]
    node: NodeArguments,
    #[command(flatten)]
    clients: ClientSettings,
}

#[derive(Args)]
pub struct WorkerArguments {
    #[command(flatten)]
    node: NodeArguments,
    #[command(flatten)]
    joining: JoinSettings,
}

#[derive(Args)]
struct NodeArguments {
    #[command(flatten)]
    settings: NodeSettings,
    /// A TOML file whose keys are these flags' names, with `_` for `-`
    #[arg(long, env = "NERITE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args, Deserialize, Default)]
struct NodeSettings {
    /// The folder, or the s3://bucket/prefix, that holds the database [default: ./nerite-data]
    #[arg(long, env = "NERITE_DATA", value_name = "DIR")]
    data: Option<Data>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, env = "NERITE_BIND", value_name = "ADDRESS")]
    bind: Option<String>,
    /// The certificate chain, in PEM form; turns TLS on
    #[arg(long, env = "NERITE_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM form
    #[arg(long, env = "NERITE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Memory for queries and caches, such as 8GiB [default: 70% of the machine's]
    #[arg(long, env = "NERITE_MEMORY_LIMIT", value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
    /// The port for the other nodes of a cluster; 0 picks a free one [default: 9060]
    #[arg(long, env = "NERITE_CLUSTER_PORT", value_name = "PORT")]
    cluster_port: Option<u16>,
    /// The host by which the other nodes reach this one [default: the address that they see]
    #[arg(long, env = "NERITE_ADVERTISE", value_name = "HOST")]
    advertise: Option<String>,
    /// On shared storage, a local folder for temporary files [default: in the system's]
    #[arg(long, env = "NERITE_SCRATCH", value_name = "DIR")]
    scratch: Option<Folder>,
    /// The port for Stream Load, the console and metrics; 0 picks a free one [default: 8030, and
    /// 8040 too if that is free; none for a worker]
    #[arg(long, env = "NERITE_HTTP_PORT", value_name = "PORT")]
    http_port: Option<u16>,
    /// How long statements may go on after SIGTERM [default: 30]
    #[arg(long, env = "NERITE_DRAIN_SECONDS", value_name = "SECONDS")]
    drain_seconds: Option<u32>,
    /// The form of the log [default: text]
    #[arg(long, env = "NERITE_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Args, Deserialize, Default)]
struct ClientSettings {
    /// The port for MySQL clients; 0 picks a free one [default: 9030]
    #[arg(long, env = "NERITE_MYSQL_PORT", value_name = "PORT")]
    mysql_port: Option<u16>,
    /// Answer a load with a redirect to itself first, for clients that expect one [default: false]
    #[arg(long, env = "NERITE_REDIRECT_LOADS", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    redirect_loads: Option<bool>,
    /// Host names under which an account with no password may use the HTTP port
    #[arg(long, env = "NERITE_HTTP_HOSTS", value_name = "NAME[,...]")]
    http_hosts: Option<String>,
    /// The port for Arrow Flight SQL clients; 0 picks a free one [default: 8070]
    #[arg(long, env = "NERITE_FLIGHT_PORT", value_name = "PORT")]
    flight_port: Option<u16>,
    /// The folder that local() may read, and OUTFILE may write in
    #[arg(long, env = "NERITE_FILE_ROOT", value_name = "DIR")]
    file_root: Option<Folder>,
}

#[derive(Args, Deserialize, Default)]
struct JoinSettings {
    /// The cluster port of the coordinator, and of each standby
    #[arg(long, env = "NERITE_JOIN", value_name = "HOST:PORT[,...]")]
    join: Option<String>,
}

/// The same file may serve a server and a worker.
#[derive(Default)]
struct File {
    folder: PathBuf,
    node: NodeSettings,
    clients: ClientSettings,
    joining: JoinSettings,
}

pub struct NodeConfig {
    pub data: Data,
    pub host: IpAddr,
    pub tls: Option<rustls::ServerConfig>,
    pub memory_limit_bytes: Option<u64>,
    pub cluster_secret: Option<String>,
    pub cluster_port: u16,
    pub advertised_host: Option<String>,
    pub scratch: Option<PathBuf>,
    /// If it was chosen.
    pub http_port: Option<u16>,
    pub drain_time_max: Duration,
    pub log_format: LogFormat,
}

pub struct ServerConfig {
    pub node: NodeConfig,
    pub engine: EngineConfig,
    pub mysql_address: SocketAddr,
    pub http_address: SocketAddr,
    /// Where a Doris backend would take loads, unless the port was chosen.
    pub second_http_address: Option<SocketAddr>,
    pub http: HttpConfig,
    pub flight_address: SocketAddr,
}

pub struct WorkerConfig {
    pub node: NodeConfig,
    pub coordinators: Vec<String>,
}

impl NodeConfig {
    /// For a port that has only the routes for health and metrics.
    pub fn probes(&self) -> HttpConfig {
        HttpConfig { tls: self.tls.clone(), redirects_loads: false, host_names: Vec::new() }
    }
}

impl ServeArguments {
    pub fn resolve(self, secrets: Secrets) -> Result<ServerConfig, Failure> {
        let (node, File { folder, clients: file, .. }) =
            self.node.resolve(secrets.cluster_secret)?;
        let (given, host) = (self.clients, node.host);
        let at = |port| SocketAddr::new(host, port);
        let http_port = node.http_port;
        let named = given.http_hosts.or(file.http_hosts).unwrap_or_default();
        let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let names = named.split(',').chain([&*machine]).chain(node.advertised_host.as_deref());
        let http = HttpConfig {
            redirects_loads: given.redirect_loads.or(file.redirect_loads).unwrap_or(false),
            host_names: names.map(|name| name.trim().to_owned()).collect(),
            ..node.probes()
        };
        let file_root = file.file_root.map(|root| folder.join(root.0));
        Ok(ServerConfig {
            engine: EngineConfig {
                memory_limit_bytes: node.memory_limit_bytes,
                file_root: given.file_root.map(|root| root.0).or(file_root),
                root_password: secrets.root_password,
                keeps_root_password: false,
            },
            node,
            mysql_address: at(given.mysql_port.or(file.mysql_port).unwrap_or(9030)),
            http_address: at(http_port.unwrap_or(8030)),
            second_http_address: http_port.is_none().then(|| at(8040)),
            http,
            flight_address: at(given.flight_port.or(file.flight_port).unwrap_or(8070)),
        })
    }
}

impl WorkerArguments {
    pub fn resolve(self, secrets: Secrets) -> Result<WorkerConfig, Failure> {
        let (node, file) = self.node.resolve(secrets.cluster_secret)?;
        let list = self.joining.join.or(file.joining.join).unwrap_or_default();
        let coordinators: Vec<_> =
            list.split(',').map(|address| address.trim().to_owned()).collect();
        let has_port = |address: &String| {
            address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        };
        match coordinators.iter().all(has_port) {
            true => Ok(WorkerConfig { node, coordinators }),
            false => Err(Failure::fatal("a worker needs --join HOST:PORT, such as 10.0.0.5:9060")),
        }
    }
}

impl NodeArguments {
    /// Also gives what is left of the file. A relative path there starts from its folder.
    fn resolve(self, cluster_secret: Option<String>) -> Result<(NodeConfig, File), Failure> {
        let mut rest = self.config.as_deref().map(File::read).transpose()?.unwrap_or_default();
        let (given, file) = (self.settings, std::mem::take(&mut rest.node));
        let in_file = |path: PathBuf| rest.folder.join(path);
        let bind = given.bind.or(file.bind).unwrap_or_else(|| "127.0.0.1".to_owned());
        let address = (bind.as_str(), 0).to_socket_addrs().ok().and_then(|mut all| all.next());
        let address = address.ok_or_else(|| {
            Failure::Fatal(format!("cannot listen on `{bind}`; give an address with no port"))
        })?;
        let certificate = given.tls_cert.or(file.tls_cert.map(in_file));
        let tls = match (certificate, given.tls_key.or(file.tls_key.map(in_file))) {
            (Some(certificate), Some(key)) => Some(crate::tls::server_config(&certificate, &key)?),
            (None, None) => None,
            _ => return Err(Failure::fatal("TLS needs both --tls-cert and --tls-key")),
        };
        let data = given.data.or(file.data.map(|data| match data {
            Data::Folder(path) => Data::Folder(in_file(path)),
            bucket => bucket,
        }));
        let config = NodeConfig {
            data: data.unwrap_or_else(|| Data::Folder("nerite-data".into())),
            host: address.ip(),
            tls,
            memory_limit_bytes: given.memory_limit.or(file.memory_limit).map(|size| size.0),
            cluster_secret,
            cluster_port: given.cluster_port.or(file.cluster_port).unwrap_or(9060),
            advertised_host: given.advertise.or(file.advertise),
            scratch: given.scratch.map(|it| it.0).or(file.scratch.map(|it| in_file(it.0))),
            http_port: given.http_port.or(file.http_port),
            drain_time_max: Duration::from_secs(
                given.drain_seconds.or(file.drain_seconds).unwrap_or(30).into(),
            ),
            log_format: given.log_format.or(file.log_format).unwrap_or_default(),
        };
        Ok((config, rest))
    }
}

impl File {
    fn read(path: &Path) -> Result<Self, Failure> {
        Self::parse(path).map_err(|detail| {
            Failure::Fatal(format!("config file {}: {}", path.display(), detail.trim_end()))
        })
    }

    fn parse(path: &Path) -> Result<Self, String> {
        fn part<T: DeserializeOwned>(text: &str) -> Result<T, String> {
            toml::from_str(text).map_err(|error| error.to_string())
        }
        let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
        let flags =
            [NodeSettings::augment_args, ClientSettings::augment_args, JoinSettings::augment_args];
        let flags = flags.into_iter().fold(clap::Command::default(), |flags, add| add(flags));
        let keys: Vec<_> = flags.get_arguments().map(|flag| flag.get_id().as_str()).collect();
        if let Some(key) =
            part::<toml::Table>(&text)?.keys().find(|key| !keys.contains(&key.as_str()))
        {
            return Err(format!("unknown field `{key}`, expected one of {}", keys.join(", ")));
        }
        let folder = path.parent().unwrap_or(path).to_owned();
        Ok(Self { folder, node: part(&text)?, clients: part(&text)?, joining: part(&text)? })
    }
}
