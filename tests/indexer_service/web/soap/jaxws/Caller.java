import generated.Documento;
import generated.IndexerAPI;
import generated.IndexerService;
import generated.InvalidArgumentException_Exception;
import java.util.List;
import java.util.Map;
import javax.xml.ws.BindingProvider;
import javax.xml.ws.handler.MessageContext;

/** Calls each operation through a generated client. Its arguments: the token, a URL, its id. */
public class Caller {
    public static void main(String[] arguments) throws Exception {
        IndexerAPI indexer = new IndexerService().getImplPort();
        ((BindingProvider) indexer).getRequestContext().put(
            MessageContext.HTTP_REQUEST_HEADERS,
            Map.of("Authorization", List.of("Bearer " + arguments[0])));
        Documento document = new Documento();
        document.setUrl(arguments[1]);
        document.getKeywords().addAll(List.of("java", "cora\u00e7\u00e3o"));
        System.out.println(indexer.adicionar(document));
        System.out.println(indexer.adicionar(document));
        System.out.println(indexer.procurar("java+cora\u00e7\u00e3o"));
        System.out.println(indexer.remover(arguments[2]));
        System.out.println(indexer.remover(arguments[2]));
        System.out.println(indexer.procurar("java"));
        try {
            indexer.adicionar(null);
        } catch (InvalidArgumentException_Exception fault) {
            System.out.println(fault.getFaultInfo().getMessage());
        }
    }
}
