//go:build unix

package servers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
)

// DebeziumVersion is the release of the PostgreSQL connector that StartConnect offers.
const DebeziumVersion = "3.7.1.Final"

// Connect is a running standalone Kafka Connect worker.
type Connect struct {
	// URL is the root of the REST API. It has no trailing slash.
	URL string

	dir  string
	proc *process
}

// StartConnect installs Kafka Connect and Debezium if need be and runs the connectors, each
// given as its properties, against kafka. Keys and values go through JsonConverter, with
// schemas, unless a connector says otherwise.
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
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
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

func (c *Connect) start(ctx context.Context, kafka *Kafka, connectors []map[string]string) error {
	java, err := installRuntime(ctx, "Kafka Connect "+KafkaVersion,
		"org.apache.kafka:connect-runtime:"+KafkaVersion,
		"org.apache.kafka:connect-json:"+KafkaVersion,
		"io.debezium:debezium-connector-postgres:"+DebeziumVersion,
		consoleLogger)
	if err != nil {
		return err
	}
	if c.dir, err = newDataDir(filepath.Dir(kafka.dir), "connect"); err != nil {
		return err
	}
	port, err := pickPort(ctx, 0)
	if err != nil {
		return err
	}
	c.URL = "http://" + address(port)
	worker := map[string]string{
		"bootstrap.servers":            kafka.Addr,
		"listeners":                    c.URL,
		"key.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":              "org.apache.kafka.connect.json.JsonConverter",
		"offset.storage.file.filename": filepath.Join(c.dir, "offsets"),
		// The default scans every class on the classpath.
		"plugin.discovery": "service_load",
	}
	args := []string{"org.apache.kafka.connect.cli.ConnectStandalone"}
	for i, properties := range append([]map[string]string{worker}, connectors...) {
		file := strconv.Itoa(i) + ".properties"
		if err := writeProperties(c.dir, file, properties); err != nil {
			return err
		}
		args = append(args, file)
	}
	cmd := java.Command(context.WithoutCancel(ctx), args...)
	cmd.Dir = c.dir
	if c.proc, err = startProcess("connect", filepath.Join(c.dir, "server.log"), cmd); err != nil {
		return err
	}
	return c.awaitConnectors(ctx, len(connectors))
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
