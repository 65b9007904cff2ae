import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import org.apache.iotdb.db.pipe.event.common.PipeInsertionEvent;
import org.apache.iotdb.pipe.api.PipeConnector;
import org.apache.iotdb.pipe.api.access.Row;
import org.apache.iotdb.pipe.api.customizer.configuration.PipeConnectorRuntimeConfiguration;
import org.apache.iotdb.pipe.api.customizer.parameter.PipeParameterValidator;
import org.apache.iotdb.pipe.api.customizer.parameter.PipeParameters;
import org.apache.iotdb.pipe.api.event.Event;
import org.apache.iotdb.pipe.api.event.dml.insertion.TabletInsertionEvent;

/**
 * An IoTDB sink that appends to the file in the attribute `file`: a line for each cell of the tree
 * model, and the database's name for each insert of the table model.
 */
public class CellSink implements PipeConnector {
  private Path file;

  @Override
  public void customize(PipeParameters parameters, PipeConnectorRuntimeConfiguration unused) {
    file = Path.of(parameters.getString("file"));
  }

  @Override
  public void transfer(TabletInsertionEvent event) throws IOException {
    StringBuilder lines = new StringBuilder();
    PipeInsertionEvent insertion = (PipeInsertionEvent) event;
    if (insertion.isTableModelEvent()) {
      lines.append(insertion.getTableModelDatabaseName()).append('\n');
    } else {
      event.processRowByRow((row, collector) -> print(row, lines));
    }
    Files.writeString(file, lines, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
  }

  private static void print(Row row, StringBuilder lines) {
    for (int at = 0; at < row.size(); at++) {
      if (row.isNull(at)) continue;
      String series = row.getDeviceId() + "." + row.getColumnName(at);
      lines.append(series + "\t" + row.getTime() + "\t" + row.getDataType(at));
      lines.append("\t" + row.getObject(at) + "\n");
    }
  }

  @Override
  public void transfer(Event event) {}

  @Override
  public void validate(PipeParameterValidator validator) {}

  @Override
  public void handshake() {}

  @Override
  public void heartbeat() {}

  @Override
  public void close() {}
}
