//go:build unix

package main

import (
	"fmt"
	"strings"
)

// services says which servers a stack has.
type services struct {
	mongo     bool
	search    bool
	kafka     bool
	postgres  bool
	markLogic bool
}

var defaultServices = services{mongo: true, search: true}

// parseServices reads the arguments of up.
func parseServices(names []string) (services, error) {
	if len(names) == 0 {
		return defaultServices, nil
	}
	var s services
	for _, name := range names {
		switch name {
		case "mongodb":
			s.mongo = true
		case "search":
			s.search = true
		case "kafka":
			s.kafka = true
		case "postgres":
			s.postgres = true
		case "marklogic":
			s.markLogic = true
		case "all":
			s = services{mongo: true, search: true, kafka: true, postgres: true, markLogic: true}
		default:
			return services{}, fmt.Errorf("there is no server %q\n%w", name, errUsage)
		}
	}
	return s, nil
}

// startingNote tells the user what the wait is for.
func (s services) startingNote() string {
	var products []string
	if s.mongo {
		products = append(products, "MongoDB")
	}
	if s.search {
		products = append(products, "OpenSearch")
	}
	if s.kafka {
		products = append(products, "Kafka")
	}
	if s.postgres {
		products = append(products, "PostgreSQL")
	}
	if s.markLogic {
		products = append(products, "the MarkLogic stand-in")
	}
	return "Starting " + strings.Join(products, ", ") + ". A server's first start installs it, which can take a few minutes."
}
