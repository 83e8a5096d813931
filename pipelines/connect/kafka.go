package connect

import (
	"regexp"
	"slices"
	"strings"
)

// client returns a key of the consumer or the producer, however it is prefixed.
type client func(key string) setting

func (c *connector) client(role string) client {
	return func(key string) setting { return c.get(role+".override."+key, role+"."+key, key) }
}

// consume starts a sink connector's nodes with its topics, and returns their source.
func (c *connector) consume() *entry {
	source, consumer := c.source("kafka"), c.client("consumer")
	c.connect(source, consumer)
	topics, pattern := c.get("topics"), c.get("topics.regex")
	switch {
	case len(topics.items()) > 0 && pattern.given():
		c.fail(pattern, "cannot be used with topics; keep one")
	case len(topics.items()) == 0 && !pattern.given():
		c.missing = append(c.missing, "topics (or topics.regex)")
	}
	source.setList("topics", topics.items(), topics)
	source.set("topic_pattern", pattern)
	source.set("start", c.pick(consumer("auto.offset.reset"), map[string]string{"earliest": "earliest", "latest": "latest"}))
	isolation := consumer("isolation.level")
	source.set("isolation", isolation.with(c.choice(isolation, "read_committed", "read_uncommitted")))
	if tasks, ok := c.number(c.get("tasks.max"), 1); ok {
		c.parallelism = max(c.parallelism, int(tasks))
	}
	return source
}

// consumerGroup returns the group that the files name in place of connect-<name>.
func (c *connector) consumerGroup() setting {
	return c.get("consumer.override.group.id", "consumer.group.id")
}

// reads reports whether the connector consumes a topic.
func (c *connector) reads(topic string) bool {
	pattern, err := regexp.Compile("^(?:" + c.own.settings["topics.regex"].value + ")$")
	return err == nil && pattern.MatchString(topic) || slices.Contains(c.own.settings["topics"].items(), topic)
}

func (c *connector) produceTo(sink *entry, topic setting) {
	producer := c.client("producer")
	c.connect(sink, producer)
	sink.set("topic", topic)
	compression := producer("compression.type")
	sink.set("compression", compression.with(c.choice(compression, "none", "gzip", "snappy", "lz4", "zstd")))
	const unknownPartitions = "streamctl picks a partition by the key, as Kafka does by default; remove the key to accept that"
	if s := producer("partitioner.class"); s.given() && s.class() != "DefaultPartitioner" {
		c.fail(s, unknownPartitions)
	}
	if s := producer("partitioner.ignore.keys"); c.isTrue(s) {
		c.fail(s, unknownPartitions)
	}
}

var listenerName = regexp.MustCompile(`^\w+://`)

// connect sets the keys that Kafka's source and sink share.
func (c *connector) connect(node *entry, get client) {
	servers := get("bootstrap.servers")
	brokers := servers.items()
	for i := range brokers {
		brokers[i] = listenerName.ReplaceAllString(brokers[i], "")
	}
	if len(brokers) == 0 {
		brokers = []string{"localhost:9092"}
	}
	node.setList("brokers", brokers, servers)

	protocol := get("security.protocol")
	chosen := c.choice(protocol, "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	if strings.HasSuffix(chosen, "SSL") {
		node.child("tls").set("enabled", protocol.with("true"))
		c.secure(node.child("tls"), "KAFKA", get)
	}
	if strings.HasPrefix(chosen, "SASL") {
		c.logIn(node.child("sasl"), protocol, get)
	}
	// Confluent's interceptors only count messages. Any other may change them.
	interceptors := get("interceptor.classes")
	if slices.ContainsFunc(interceptors.items(), func(class string) bool { return !strings.HasPrefix(class, "io.confluent.monitoring.") }) {
		c.fail(interceptors, "streamctl cannot run Java classes, and these may change records; remove the key if they do not")
	} else {
		c.unused("streamctl has its own metrics", interceptors)
	}
}

// secure reads the ssl keys of a Java client. The names of its variables start with owner.
func (c *connector) secure(tls *entry, owner string, get client) {
	c.setPath(tls, "ca_file", get("ssl.truststore.location"))
	c.setSecret(tls, "ca_password", owner+"_TRUSTSTORE_PASSWORD", get("ssl.truststore.password"))
	c.setPath(tls, "cert_file", get("ssl.keystore.location"))
	c.setSecret(tls, "cert_password", owner+"_KEYSTORE_PASSWORD", get("ssl.keystore.password"))
	c.setSecret(tls, "key_password", owner+"_KEY_PASSWORD", get("ssl.key.password"))
	for _, key := range []string{"ssl.truststore.type", "ssl.keystore.type"} {
		c.choice(get(key), "JKS", "PKCS12", "PEM") // The content tells them apart.
	}
	if s := get("ssl.endpoint.identification.algorithm"); s.present && !s.given() {
		tls.set("insecure_skip_host_name", s.with("true"))
	}
	for _, key := range []string{"ssl.truststore.certificates", "ssl.keystore.certificate.chain", "ssl.keystore.key"} {
		if s := get(key); s.given() {
			c.fail(s, "save this PEM text in a file, and name that in ssl.%s.location", strings.Split(key, ".")[1])
		}
	}
}
