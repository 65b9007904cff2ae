import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.iotdb.common.rpc.thrift.TSStatus;
import org.apache.iotdb.rpc.DeepCopyRpcTransportFactory;
import org.apache.iotdb.service.rpc.thrift.*;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.transport.TTransport;
import org.apache.tsfile.block.column.Column;
import org.apache.tsfile.read.common.block.TsBlock;
import org.apache.tsfile.read.common.block.column.TsBlockSerde;

/**
 * Asks the IoTDB at a loopback port: one line of JSON in, one out, with every cell as text. It
 * calls the Thrift service itself, since a Session retries, and must be told what is a query.
 */
public class Bridge {
  static class Request {
    String dialect, database, zone, sql;
    int timeoutMs;
  }

  static class Refusal extends Exception {
    final int code;

    Refusal(TSStatus status) {
      super(String.valueOf(status.message));
      code = status.code;
    }
  }

  record Session(TTransport transport, IClientRPCService.Client client, long id, long statement) {}

  static final int FETCH_ROWS = 10_000;
  /** Lets IoTDB's own time limit speak first. */
  static final int SOCKET_MARGIN_MS = 2_000;

  public static void main(String[] arguments) throws Exception {
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err); // The libraries log there.
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Gson gson = new Gson();
    Map<String, Session> sessions = new HashMap<>();
    for (String line; (line = in.readLine()) != null; ) {
      Request request = gson.fromJson(line, Request.class);
      String key = request.dialect + " " + request.database + " " + request.zone + request.timeoutMs;
      boolean isSpent = request.sql.matches("(?is)\\s*(use|set|drop\\s+database)\\s.*");
      Object reply;
      try {
        if (!sessions.containsKey(key)) sessions.put(key, open(arguments[0], request));
        reply = execute(sessions.get(key), request);
      } catch (Refusal refusal) {
        reply = Map.of("error", Map.of("code", "" + refusal.code, "message", refusal.getMessage()));
      } catch (Exception failure) {
        reply = Map.of("error", Map.of("code", "NO_ANSWER", "message", failure.toString()));
        isSpent = true;
      }
      if (isSpent && sessions.containsKey(key)) sessions.remove(key).transport.close();
      out.println(gson.toJson(reply));
    }
  }

  static void check(TSStatus status) throws Refusal {
    if (status.code == 302) for (TSStatus part : status.subStatus) check(part);
    else if (status.code != 200 && status.code != 400) throw new Refusal(status);
  }

  static Session open(String port, Request request) throws Exception {
    TTransport transport =
        DeepCopyRpcTransportFactory.INSTANCE.getTransport(
            "127.0.0.1", Integer.parseInt(port), request.timeoutMs + SOCKET_MARGIN_MS);
    if (!transport.isOpen()) transport.open();
    var client = new IClientRPCService.Client(new TBinaryProtocol(transport));
    var login =
        new TSOpenSessionReq(TSProtocolVersion.IOTDB_SERVICE_PROTOCOL_V3, request.zone, "root");
    login.setPassword("root");
    login.putToConfiguration("version", "V_1_0");
    login.putToConfiguration("sql_dialect", request.dialect);
    if (request.database != null) login.putToConfiguration("db", request.database);
    var opened = client.openSession(login);
    check(opened.status);
    return new Session(
        transport, client, opened.sessionId, client.requestStatementId(opened.sessionId));
  }

  static Object execute(Session session, Request request) throws Exception {
    var call = new TSExecuteStatementReq(session.id, request.sql, session.statement);
    var result =
        session.client.executeStatementV2(call.setFetchSize(FETCH_ROWS).setTimeout(request.timeoutMs));
    check(result.status);
    List<Object> columns = new ArrayList<>();
    List<List<String>> rows = new ArrayList<>();
    if (!result.isSetColumns()) return Map.of("columns", columns, "rows", rows);
    if (hasTime(result)) columns.add(Map.of("name", "Time", "type", "TIMESTAMP"));
    for (int at = 0; at < result.columns.size(); at++) {
      columns.add(Map.of("name", result.columns.get(at), "type", result.dataTypeList.get(at)));
    }
    try {
      read(result, result.queryResult, rows);
      for (boolean hasMore = result.moreData; hasMore; ) {
        var fetch = new TSFetchResultsReq(session.id, request.sql, FETCH_ROWS, result.queryId, true);
        var page =
            session.client.fetchResultsV2(
                fetch.setStatementId(session.statement).setTimeout(request.timeoutMs));
        check(page.status);
        read(result, page.queryResult, rows);
        hasMore = page.hasResultSet && page.moreData;
      }
    } finally {
      var close = new TSCloseOperationReq(session.id).setStatementId(session.statement);
      session.client.closeOperation(close.setQueryId(result.queryId));
    }
    return Map.of("columns", columns, "rows", rows);
  }

  static boolean hasTime(TSExecuteStatementResp result) {
    return !result.ignoreTimeStamp && !result.tableModel;
  }

  static void read(TSExecuteStatementResp result, List<ByteBuffer> blocks, List<List<String>> rows) {
    if (blocks == null) return;
    for (ByteBuffer bytes : blocks) {
      TsBlock block = new TsBlockSerde().deserialize(bytes);
      for (int row = 0; row < block.getPositionCount(); row++) {
        List<String> cells = new ArrayList<>();
        if (hasTime(result)) cells.add("" + block.getTimeByIndex(row));
        for (int at = 0; at < result.columns.size(); at++) {
          cells.add(cell(block.getColumn(position(result, at)), row, result.dataTypeList.get(at)));
        }
        rows.add(cells);
      }
    }
  }

  /** A column that is selected twice is sent once. */
  static int position(TSExecuteStatementResp result, int at) {
    var positions = result.columnIndex2TsBlockColumnIndexList;
    if (positions != null) return positions.get(at);
    var byName = result.columnNameIndexMap;
    return byName == null || byName.isEmpty() ? at : byName.get(result.columns.get(at));
  }

  static String cell(Column column, int row, String type) {
    if (column.isNull(row)) return null;
    return switch (type) {
      case "BOOLEAN" -> "" + column.getBoolean(row);
      case "INT32" -> "" + column.getInt(row);
      case "INT64", "TIMESTAMP" -> "" + column.getLong(row);
      case "FLOAT" -> "" + (double) column.getFloat(row);
      case "DOUBLE" -> "" + column.getDouble(row);
      case "BLOB" -> "0x" + HexFormat.of().formatHex(column.getBinary(row).getValues());
      case "DATE" -> {
        int date = column.getInt(row);
        yield String.format("%04d-%02d-%02d", date / 10000, date / 100 % 100, date % 100);
      }
      default -> new String(column.getBinary(row).getValues(), StandardCharsets.UTF_8);
    };
  }
}
