//! One exchange, and its bindings in the shape that its kind looks them up in.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Binding, Error, ErrorKind, ExchangeSpec};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::headers::HeadersMatch;
use super::link::{Conditions, Hop, Link, LinkEnd, Query};
use super::traffic::Traffic;
use super::trie::Trie;
use crate::errors::Subject;
use crate::settings::Decree;
use crate::store::ObjectId;

pub(crate) const ALTERNATE: &str = "alternate-exchange";
/// The kind of RabbitMQ's plug-in. Here every exchange honours `x-delay`, so it only has to route as another kind.
const DELAYED: &str = "x-delayed-message";
const DELAYED_KIND: &str = "x-delayed-type";

/// In the order of their links' ids. Most keys have one.
type Hops = SmallVec<[Hop; 1]>;

enum Index {
    Direct(HashMap<Name, Hops>),
    Fanout(Hops),
    Topic(Trie<Hops>),
    Headers(Hops),
}

pub(crate) struct Exchange {
    /// Built-in and transient exchanges have none.
    pub(crate) stored_as: Option<ObjectId>,
    pub(crate) spec: ExchangeSpec,
    /// Its own, or else its policy's.
    pub(crate) alternate: Option<Name>,
    pub(crate) policy: Option<Name>,
    pub(crate) traffic: Arc<Traffic>,
    own_alternate: Option<Name>,
    links: BTreeMap<ObjectId, Arc<Link>>,
    index: Index,
}

impl Exchange {
    pub(crate) fn new(spec: ExchangeSpec, host: &str) -> Result<Self, Error> {
        let index = match routing_kind(&spec, host)? {
            "direct" => Index::Direct(HashMap::default()),
            "fanout" => Index::Fanout(Hops::new()),
            "topic" => Index::Topic(Trie::default()),
            "headers" => Index::Headers(Hops::new()),
            other => {
                let cause = format!("unknown exchange type '{other}'; use direct, fanout, topic or headers");
                return Err(Error::new(ErrorKind::UnknownExchangeKind, cause));
            }
        };
        let not_a_name = |value| {
            Subject::exchange(&spec.name, host).invalid_argument(ALTERNATE, format!("expected a name, not {value}"))
        };
        let alternate = spec.arguments.get(ALTERNATE).map(|value| value.as_str().ok_or_else(|| not_a_name(value)));
        let alternate = alternate.transpose()?.map(Name::from);
        let (stored_as, policy, traffic, links) = <_>::default();
        Ok(Self { stored_as, spec, own_alternate: alternate.clone(), alternate, policy, traffic, links, index })
    }

    pub(crate) fn follow(&mut self, decree: Option<&Decree>) {
        self.policy = decree.map(|decree| decree.policy.name.clone());
        self.alternate = self.own_alternate.clone().or_else(|| decree?.alternate.clone());
    }

    pub(crate) fn unknown_arguments(&self) -> impl Iterator<Item = &Name> {
        self.spec
            .arguments
            .iter()
            .map(|(name, _)| name)
            .filter(|name| *name != ALTERNATE && (*name != DELAYED_KIND || self.spec.kind != DELAYED))
    }

    pub(crate) fn check_same(&self, received: &Self, host: &str) -> Result<(), Error> {
        let (subject, new, old) = (Subject::exchange(&self.spec.name, host), &received.spec, &self.spec);
        subject.check_same("type", Some(&new.kind), Some(&old.kind))?;
        subject.check_same(DELAYED_KIND, routing_kind(new, host).ok(), routing_kind(old, host).ok())?;
        subject.check_same("durable", Some(new.durable), Some(old.durable))?;
        subject.check_same("auto_delete", Some(new.auto_delete), Some(old.auto_delete))?;
        subject.check_same("internal", Some(new.internal), Some(old.internal))?;
        subject.check_same(ALTERNATE, received.own_alternate.as_ref(), self.own_alternate.as_ref())
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.links.values()
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.links.is_empty()
    }

    pub(crate) fn conditions(&self, binding: &Binding, host: &str) -> Result<Option<Box<Conditions>>, Error> {
        let invalid = |problem| Subject::exchange(&self.spec.name, host).invalid_argument("x-match", problem);
        let headers = matches!(self.index, Index::Headers(_)).then(|| HeadersMatch::new(&binding.arguments));
        Conditions::new(binding, headers.transpose().map_err(invalid)?)
    }

    pub(crate) fn link(
        &mut self,
        id: ObjectId,
        binding: Binding,
        end: LinkEnd,
        stored: bool,
        host: &str,
    ) -> Result<Arc<Link>, Error> {
        let conditions = self.conditions(&binding, host)?;
        let hops = self.hops_for(&binding.key);
        hops.insert(hops.partition_point(|hop| hop.link < id), Hop { link: id, end, conditions });
        let link = Arc::new(Link { id, binding, stored });
        self.links.insert(id, Arc::clone(&link));
        Ok(link)
    }

    pub(crate) fn unlink(&mut self, link: &Link) {
        self.links.remove(&link.id);
        let key = &link.binding.key;
        let hops = self.hops_for(key);
        if let Ok(index) = hops.binary_search_by_key(&link.id, |hop| hop.link) {
            hops.remove(index);
        }
        if hops.is_empty() {
            match &mut self.index {
                Index::Direct(by_key) => drop(by_key.remove(key)),
                Index::Topic(trie) => trie.remove(key),
                Index::Fanout(hops) | Index::Headers(hops) => hops.shrink_to_fit(),
            }
        }
    }

    fn hops_for(&mut self, key: &Name) -> &mut Hops {
        match &mut self.index {
            Index::Direct(by_key) => by_key.entry(key.clone()).or_default(),
            Index::Topic(trie) => trie.entry(key),
            Index::Fanout(hops) | Index::Headers(hops) => hops,
        }
    }

    /// May find a link's end once for each of the message's routing keys.
    pub(crate) fn for_each_match<'a>(&'a self, query: &Query<'_>, mut found: impl FnMut(&'a LinkEnd)) {
        let mut offer = |hops: &'a Hops| {
            let admits = |hop: &&Hop| hop.conditions.as_ref().is_none_or(|wanted| wanted.are_met_by(query));
            hops.iter().filter(admits).for_each(|hop| found(&hop.end));
        };
        let keys = query.message().annotations().routing_keys();
        match &self.index {
            Index::Direct(by_key) => keys.filter_map(|key| by_key.get(key)).for_each(offer),
            Index::Topic(trie) => keys.for_each(|key| trie.for_each_match(key, &mut offer)),
            Index::Fanout(hops) | Index::Headers(hops) => offer(hops),
        }
    }
}

fn routing_kind<'a>(spec: &'a ExchangeSpec, host: &str) -> Result<&'a str, Error> {
    if spec.kind != DELAYED {
        return Ok(&spec.kind);
    }
    let missing =
        || Subject::exchange(&spec.name, host).invalid_argument(DELAYED_KIND, "it must name an exchange type");
    spec.arguments.get(DELAYED_KIND).and_then(|kind| kind.as_str()).ok_or_else(missing)
}
