//go:build unix

package servers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	postgresConnector = "io.debezium.connector.postgresql.PostgresConnector"
	mongoConnector    = "io.debezium.connector.mongodb.MongoDbConnector"
	jdbcSink          = "io.debezium.connector.jdbc.JdbcSinkConnector"
)

// The releases that run Debezium's MongoDB connector and its JDBC sink.
const (
	DebeziumMongoVersion = "3.6.1.Final"
	DebeziumSinkVersion  = "3.6.0.Final"
	// Debezium 3.6 uses the class org.apache.kafka.common.utils.Sanitizer, which KafkaVersion lacks.
	Debezium36Connect = "4.3.0"
)

// A connectorRelease is a version of Kafka Connect, and the Maven artifacts of a connector that it can run.
type connectorRelease struct {
	connect   string
	artifacts []string
}

// connectorReleases holds the connector classes that StartConnect offers. Each needs its own
// version of Debezium's core, so two cannot share a classpath.
var connectorReleases = map[string]connectorRelease{
	postgresConnector: {KafkaVersion, []string{"io.debezium:debezium-connector-postgres:3.7.1.Final"}},
	mongoConnector:    {Debezium36Connect, []string{"io.debezium:debezium-connector-mongodb:" + DebeziumMongoVersion}},
	jdbcSink: {Debezium36Connect, []string{
		// With a later patch release of its Hibernate, which more Maven repositories have.
		"io.debezium:debezium-connector-jdbc:" + DebeziumSinkVersion + " without org.hibernate:hibernate-agroal",
		"org.hibernate.orm:hibernate-core:7.2.19.Final", "org.hibernate.orm:hibernate-agroal:7.2.19.Final",
	}},
}

// Connect is a running standalone Kafka Connect worker.
type Connect struct {
	// URL is the root of the REST API. It has no trailing slash.
	URL string

	dir  string
	proc *process
}

// StartConnect installs Kafka Connect and Debezium if need be and runs the connectors, each
// given as its properties, against kafka. Keys and values go through JsonConverter, with
// schemas, unless a connector says otherwise. The connectors must all be of one class.
//
// It returns once every task runs, or with the trace of one that failed. A Debezium task may
// still have its snapshot before it then: wait for a row of that before making the changes that
// are to be streamed. After a failure nothing is left running.
func StartConnect(ctx context.Context, kafka *Kafka, connectors ...map[string]string) (*Connect, error) {
	c := &Connect{}
	if err := c.start(ctx, kafka, connectors); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka Connect: %w", err), c.Stop())
	}
	return c, nil
}

// DebeziumConnector returns the properties, for StartConnect, of a connector that captures every
// table into the topic "<name>.<schema>.<table>". name may hold lower-case letters, digits and
// underscores. The caller may add to the map.
func (p *Postgres) DebeziumConnector(name string) map[string]string {
	return map[string]string{
		"name":              name,
		"connector.class":   postgresConnector,
		"topic.prefix":      name,
		"plugin.name":       "pgoutput",
		"slot.name":         name,
		"publication.name":  name,
		"database.hostname": p.Host,
		"database.port":     strconv.Itoa(p.Port),
		"database.user":     p.Superuser.Username,
		"database.password": p.Superuser.Password,
		"database.dbname":   p.Database,
	}
}

// DebeziumConnector returns the properties, for StartConnect, of a connector that captures every
// collection into the topic "<name>.<database>.<collection>". The caller may add to the map.
func (m *Mongo) DebeziumConnector(name string) map[string]string {
	return map[string]string{
		"name":                      name,
		"connector.class":           mongoConnector,
		"topic.prefix":              name,
		"mongodb.connection.string": m.URI,
	}
}

// DebeziumSink returns the properties, for StartConnect, of a connector that applies the
// Debezium events in a topic to a table, by their keys. The caller may add to the map.
func DebeziumSink(topic, jdbcURL, username, password, table string) map[string]string {
	return map[string]string{
		"name":                   topic,
		"connector.class":        jdbcSink,
		"topics":                 topic,
		"connection.url":         jdbcURL,
		"connection.username":    username,
		"connection.password":    password,
		"collection.name.format": table,
		"insert.mode":            "upsert",
		"primary.key.mode":       "record_key",
		"delete.enabled":         "true",
	}
}

// releaseFor returns the one release that runs all of connectors.
func releaseFor(connectors []map[string]string) (connectorRelease, error) {
	if len(connectors) == 0 {
		return connectorRelease{}, errors.New("no connector is given")
	}
	class := connectors[0]["connector.class"]
	for _, connector := range connectors[1:] {
		if other := connector["connector.class"]; other != class {
			return connectorRelease{}, fmt.Errorf("connector classes %q and %q need a worker each", class, other)
		}
	}
	release, ok := connectorReleases[class]
	if !ok {
		return connectorRelease{}, fmt.Errorf("connector class %q is not offered", class)
	}
	return release, nil
}

func (c *Connect) start(ctx context.Context, kafka *Kafka, connectors []map[string]string) (err error) {
	if c.dir, err = newDataDir(filepath.Dir(kafka.dir), "connect"); err != nil {
		return err
	}
	var cmd *exec.Cmd
	if cmd, c.URL, err = ConnectCommand(ctx, kafka, c.dir, nil, connectors...); err != nil {
		return err
	}
	if c.proc, err = startProcess("connect", filepath.Join(c.dir, "server.log"), cmd); err != nil {
		return err
	}
	return c.awaitConnectors(ctx, len(connectors))
}

// ConnectCommand prepares the worker that StartConnect runs, with its files in dir and with further
// options for the JVM. ctx bounds only the preparation. It also returns the root of the REST API.
func ConnectCommand(ctx context.Context, kafka *Kafka, dir string, jvm []string, connectors ...map[string]string) (*exec.Cmd, string, error) {
	release, err := releaseFor(connectors)
	if err != nil {
		return nil, "", err
	}
	runtime := []string{"org.apache.kafka:connect-runtime:" + release.connect, "org.apache.kafka:connect-json:" + release.connect}
	java, err := installRuntime(ctx, "Kafka Connect "+release.connect, slices.Concat(runtime, release.artifacts, []string{consoleLogger})...)
	if err != nil {
		return nil, "", err
	}
	port, err := FreePort(ctx)
	if err != nil {
		return nil, "", err
	}
	url := "http://" + address(port)
	worker := map[string]string{
		"bootstrap.servers":            kafka.Addr,
		"listeners":                    url,
		"key.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":              "org.apache.kafka.connect.json.JsonConverter",
		"offset.storage.file.filename": filepath.Join(dir, "offsets"),
		// The default scans every class on the classpath.
		"plugin.discovery": "service_load",
	}
	args := append(slices.Clone(jvm), "org.apache.kafka.connect.cli.ConnectStandalone")
	for i, properties := range append([]map[string]string{worker}, connectors...) {
		file := strconv.Itoa(i) + ".properties"
		if err := writeProperties(dir, file, properties); err != nil {
			return nil, "", err
		}
		args = append(args, file)
	}
	cmd := java.Command(context.WithoutCancel(ctx), args...)
	cmd.Dir = dir
	return cmd, url, nil
}

// A connectState is that of a connector or of a task.
type connectState struct {
	State string `json:"state"`
	Trace string `json:"trace"`
}

type connectorInfo struct {
	Status struct {
		Connector connectState   `json:"connector"`
		Tasks     []connectState `json:"tasks"`
	} `json:"status"`
}

// awaitConnectors waits until count connectors and their tasks run, or one of them has failed.
func (c *Connect) awaitConnectors(ctx context.Context, count int) error {
	var failure error
	err := c.proc.await(ctx, "to run its connectors", func(ctx context.Context) error {
		connectors, err := c.connectors(ctx)
		if err != nil {
			return err
		}
		running := 0
		for name, info := range connectors {
			runs := len(info.Status.Tasks) > 0
			for _, part := range append(info.Status.Tasks, info.Status.Connector) {
				if part.State == "FAILED" {
					failure = fmt.Errorf("connector %s failed: %s", name, part.Trace)
					return nil
				}
				runs = runs && part.State == "RUNNING"
			}
			if runs {
				running++
			}
		}
		if running < count {
			return fmt.Errorf("%d of %d run", running, count)
		}
		return nil
	})
	return errors.Join(err, failure)
}

// connectors asks the worker for its connectors, by name.
func (c *Connect) connectors(ctx context.Context) (infos map[string]connectorInfo, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+"/connectors?expand=status", nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&infos)
	return infos, err
}

// Stop kills the worker and deletes its offsets. It may be called again.
func (c *Connect) Stop() error { return errors.Join(c.proc.kill(), os.RemoveAll(c.dir)) }
