//go:build unix

package servers

import (
	"fmt"
	"strings"
)

// KafkaUsers is how many users replicated brokers know. None has any right until it is granted.
const KafkaUsers = 50

// KafkaUser returns one of them, from 0.
func KafkaUser(n int) Credentials {
	return Credentials{Username: fmt.Sprint("user", n), Password: fmt.Sprint("password", n)}
}

// replicatedProperties leave a new topic with Kafka's default of one replica, unless its maker asks for more.
func replicatedProperties() map[string]string {
	var users strings.Builder
	for n := range KafkaUsers {
		fmt.Fprintf(&users, " user_%s=%q", KafkaUser(n).Username, KafkaUser(n).Password)
	}
	return map[string]string{
		"offsets.topic.replication.factor":         "3",
		"offsets.topic.num.partitions":             "3",
		"transaction.state.log.replication.factor": "3",
		"transaction.state.log.num.partitions":     "3",
		"transaction.state.log.min.isr":            "2",

		"authorizer.class.name":                      "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                "User:ANONYMOUS",
		"sasl.enabled.mechanisms":                    "PLAIN",
		"listener.name.login.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required" + users.String() + ";",
	}
}
