"""Passwords, a real OpenLDAP, tokens and client certificates."""

import base64
import http.server
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest
import requests
from clients import declare, eventually, get, publish, refused
from configured import HOST, PASSWORD, make_certificates, rule, user

pytest_plugins = ["clients", "configured"]
pytestmark = pytest.mark.timeout(120, func_only=True)

RULES = rule("app.#", "app", "app", "app")


@pytest.fixture
def broker(request, start):
    """The settings come from the fixture that the test's `settings` mark names."""
    return start(request.getfixturevalue(request.node.get_closest_marker("settings").args[0]), RULES)


def whoami(broker, name, password):
    response = broker.ask("GET", "v1/whoami", (name, password))
    return response.json()["name"] if response.ok else response.status_code


def works_within_its_rules(channel):
    publish(channel, declare(channel, "app.jobs"), "hello")
    assert get(channel, "app.jobs").text == "hello"
    with refused(403):
        declare(channel, "other")


@pytest.fixture
def accounts():
    return user("ana", "app") + user("bo", "app")


@pytest.mark.settings("accounts")
def test_a_file_with_users_has_no_guest_and_a_refusal_tells_nothing(broker, clients):
    works_within_its_rules(clients.amqp(broker.url("ana")))
    logins = [("guest", "guest"), ("ana", "wrong"), ("ana", ""), ("absent", PASSWORD)]
    assert {broker.ask("GET", "api/overview", login).text for login in logins} == {
        '{"error":"not_authorised","reason":"wrong user name or password"}'
    }
    assert clients.stomp(connect=False).connect({"login": None, "passcode": None}).command == "ERROR"
    assert PASSWORD not in broker.log()


@pytest.mark.settings("accounts")
def test_guessing_is_slowed_and_holds_up_nobody_else(broker, clients):
    channel = clients.amqp(broker.url("bo"))
    with ThreadPoolExecutor(20) as pool:
        guesses = [pool.submit(broker.ask, "GET", "v1/whoami", ("ana", f"guess-{n}")) for n in range(20)]
        works_within_its_rules(channel)
        assert not all(guess.done() for guess in guesses)
    assert any("too many failed logins" in guess.result().text for guess in guesses)
    assert whoami(broker, "bo", PASSWORD) == "bo"
    eventually(lambda: whoami(broker, "ana", PASSWORD) == "ana")


SLAPD_CONF = """
{schemas}
{modules}
TLSCertificateFile server.pem
TLSCertificateKeyFile server.key
allow bind_anon_dn
database mdb
suffix dc=example,dc=org
directory ldap
access to attrs=userPassword by anonymous auth
access to * by users read by anonymous auth
"""
ENTRIES = """dn: dc=example,dc=org
objectClass: domain
dc: example

dn: cn=workers,dc=example,dc=org
objectClass: groupOfNames
cn: workers
member: uid=ana,dc=example,dc=org
""" + "".join(
    f"\ndn: uid={name},dc=example,dc=org\nobjectClass: account\nobjectClass: simpleSecurityObject\n"
    f"uid: {name}\nuserPassword: {PASSWORD}\n"
    for name in ("ana", "bo", "searcher")
)


@pytest.fixture
def openldap(tmp_path):
    """Its process, and its port on loopback."""
    slapd = os.environ.get("SLAPD", "/usr/sbin/slapd")
    make_certificates(tmp_path)
    folder = next(path for path in ("/etc/ldap/schema", "/etc/openldap/schema") if os.path.isdir(path))
    schemas = "\n".join(f"include {folder}/{name}.schema" for name in ("core", "cosine"))
    modules = "modulepath /usr/lib/ldap\nmoduleload back_mdb" if os.path.isdir("/usr/lib/ldap") else ""
    (tmp_path / "slapd.conf").write_text(SLAPD_CONF.format(schemas=schemas, modules=modules))
    (tmp_path / "ldap").mkdir()
    subprocess.run([slapd, "-T", "add", "-f", "slapd.conf"], input=ENTRIES, text=True, cwd=tmp_path, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([slapd, "-d0", "-f", "slapd.conf", "-h", f"ldap://127.0.0.1:{port}"], cwd=tmp_path) as server:
        try:
            eventually(is_listening)
            yield server, port
        finally:
            server.kill()


@pytest.fixture
def ldap(openldap):
    return f"""
[login.ldap]
url = "ldap://127.0.0.1:{openldap[1]}"
ca-file = "ca.pem"
bind-dn = "uid=searcher,dc=example,dc=org"
bind-password = "{PASSWORD}"
user-base = "dc=example,dc=org"
group-base = "dc=example,dc=org"
roles = {{ "cn=workers, dc=example, dc=org" = ["app"] }}
{user("local", "app")}"""


@pytest.mark.settings("ldap")
def test_ldap_groups_give_roles(broker, clients):
    works_within_its_rules(clients.amqp(broker.url("ana")))
    clients.stomp({"login": "ana", "passcode": PASSWORD}).send("/queue/app.jobs", "over stomp")
    with refused(403):
        declare(clients.amqp(broker.url("bo")), "app.jobs")
    assert whoami(broker, "ANA", PASSWORD) == "ana"


@pytest.mark.settings("ldap")
def test_ldap_takes_no_wrong_or_empty_password_and_no_filter_for_a_name(broker):
    for login in ("ana", "wrong"), ("ana", ""), ("an*", PASSWORD), ("ana)(uid=*", PASSWORD), ("absent", PASSWORD):
        assert whoami(broker, *login) == 401, login


@pytest.mark.settings("ldap")
def test_a_directory_that_is_down_or_not_trusted_keeps_out_only_its_own_users(broker, ldap, openldap):
    def reloads():
        """Of a cluster's nodes, only the leader audits one."""
        return [record["action"] for record in broker.audited()].count("reload")

    broker.hang_up(ldap.replace('ca-file = "ca.pem"', ""))
    eventually(lambda: reloads() == 1)
    assert whoami(broker, "ana", PASSWORD) == 401
    assert "certificate" in broker.log()
    assert whoami(broker, "local", PASSWORD) == "local"

    broker.hang_up(ldap)
    eventually(lambda: reloads() == 2)
    assert whoami(broker, "bo", PASSWORD) == "bo"
    openldap[0].kill()
    openldap[0].wait()
    assert "directory cannot be asked" in broker.ask("GET", "v1/whoami", ("ana", PASSWORD)).text
    assert whoami(broker, "local", PASSWORD) == "local"


def encode(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().rstrip("=")


class Issuer(http.server.ThreadingHTTPServer):
    """An OpenID provider, with RSA keys that OpenSSL makes and signs with."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = self.server.url
            document = (
                {"keys": self.server.keys} if self.path == "/keys" else {"issuer": url, "jwks_uri": f"{url}/keys"}
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.keys = [self.make_key("first")]

    def openssl(self, words, data=b""):
        return subprocess.check_output(["openssl", *words.split()], input=data, cwd=self.folder)

    def make_key(self, name):
        self.openssl(f"genrsa -out {name}.key 2048")
        modulus = bytes.fromhex(self.openssl(f"rsa -in {name}.key -noout -modulus").decode().split("=")[1])
        return {"kty": "RSA", "kid": name, "use": "sig", "n": encode(modulus), "e": "AQAB"}

    def token(self, key="first", header=None, **changes):
        claims = {"iss": self.url, "aud": "broker", "sub": "ana", "exp": int(time.time()) + 600, "roles": ["app"]}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        signed = f"{encode({'alg': 'RS256', 'kid': key} | (header or {}))}.{encode(claims)}"
        return f"{signed}.{encode(self.openssl(f'dgst -sha256 -sign {key}.key', signed.encode()))}"


@pytest.fixture
def issuer(tmp_path):
    with Issuer(tmp_path) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def oidc(issuer):
    settings = f"issuer = '{issuer.url}'\naudience = 'broker'\nleeway = '0s'\nrefetch-interval = '50ms'"
    return f"[login.jwt]\n{settings}\n{user('admin', 'admin')}"


@pytest.mark.settings("oidc")
def test_a_token_logs_in_over_every_protocol_and_keys_may_rotate(broker, clients, issuer):
    works_within_its_rules(clients.amqp(broker.url("any", issuer.token())))
    clients.stomp({"login": None, "passcode": issuer.token()}, ws=True).send("/queue/app.jobs", "over stomp")
    issuer.keys = [issuer.make_key("second")]
    bearer = {"Authorization": f"Bearer {issuer.token('second')}"}
    eventually(lambda: broker.ask("GET", "v1/whoami", None, headers=bearer).ok)
    assert whoami(broker, "", issuer.token("first")) == 401


@pytest.mark.settings("oidc")
def test_a_token_that_is_wrong_in_any_way_is_refused(broker, issuer):
    issuer.make_key("stranger")
    for token in (
        issuer.token(exp=1),
        issuer.token(exp=None),
        issuer.token(nbf=int(time.time()) + 600),
        issuer.token(aud="another"),
        issuer.token(iss="another"),
        issuer.token(sub="admin"),
        issuer.token("stranger", {"kid": "first"}),
        issuer.token(header={"alg": "HS256"}),
        issuer.token(header={"alg": "none"}).rsplit(".", 1)[0] + ".",
    ):
        assert whoami(broker, "", token) == 401, token


@pytest.mark.settings("oidc")
def test_a_connection_ends_with_its_token_unless_it_is_updated(broker, clients, issuer):
    renewal, brief = issuer.token(), issuer.token(exp=int(time.time()) + 8)
    idle, updated = (clients.amqp(broker.url("any", brief)) for _ in range(2))
    publish(updated, declare(updated, "app.leased"), "job")
    (leased,) = broker.call("POST", f"{HOST}/receive?queue=app.leased", auth=("", brief))
    updated.connection.update_secret(renewal, "renewal")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match=r"320.*token has expired"):
        idle.connection.sleep(15)
    works_within_its_rules(updated)
    broker.call("POST", f"v1/leases/{leased['lease']}/ack", auth=("", issuer.token()))


@pytest.fixture
def certificates(tmp_path):
    make_certificates(tmp_path, "ana", "stranger")
    return """
listeners = { amqp-tls = 0, http-tls = 0 }
tls = { certificate = "server.pem", key = "server.key", client-ca = "ca.pem" }
login.certificates.name-from = "common-name"
users = [{ name = "ana", roles = ["app"] }]
"""


@pytest.mark.settings("certificates")
def test_a_certificate_logs_in_the_user_that_it_names(broker):
    def port(listener):
        return int(eventually(lambda: re.search(rf'"{listener}" address=[\d.]+:(\d+)\n', broker.log()))[1])

    def files(name):
        return str(broker.folder / f"{name}.pem"), str(broker.folder / f"{name}.key")

    context = ssl.create_default_context(cafile=files("ca")[0])
    context.load_cert_chain(*files("ana"))
    options = {"ssl_options": pika.SSLOptions(context), "credentials": pika.credentials.ExternalCredentials()}
    with pika.BlockingConnection(pika.ConnectionParameters(broker.host, port("amqp-tls"), **options)) as connection:
        works_within_its_rules(connection.channel())
    for name, status in ("ana", 200), ("stranger", 401):
        url = f"https://{broker.host}:{port('http-tls')}/v1/whoami"
        assert requests.get(url, verify=files("ca")[0], cert=files(name), timeout=15).status_code == status
    assert whoami(broker, "ana", "") == 401
