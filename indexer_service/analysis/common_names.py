"""Words of names that many people share, in lower case and without accents."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SURNAMES = _words(
    """
    adams allen anderson andrews armstrong bailey baker barnes bell bennett berry bishop black
    bloggs boyd bradley brien brooks brown bryant burns butler byrne campbell carpenter carroll
    carter chapman clark clarke cohen cole coleman collins connor cook cooper cox crawford
    cunningham daniels davidson davies davis day dixon doe doyle dunn edwards elliott ellis
    evans ferguson fisher ford foster fox fraser freeman friedman gardner gibson gordon graham
    grant gray green greene grey griffin griffiths hall hamilton harper harris harrison hart
    hawkins hayes henderson hicks hill holmes hopkins howard hudson hughes hunt hunter jackson
    jacobs jenkins johnson johnston jones kelley kelly kennedy king knight lane levy lewis lloyd
    long macdonald marshall mason matthews mccarthy mcdonald miller mills mitchell moore morgan
    morris morrison murphy murray myers neill nelson newman nichols olson owen owens palmer
    parker patterson payne pearson perkins perry peters peterson phillips pierce porter powell
    price reed rees reid reynolds rice richards richardson riley roberts robertson robinson
    rogers rose ross russell sanders saunders scott shaw simmons simpson sims smith snyder
    spencer stephens stevens stewart stone sullivan taylor thompson tucker turner walker wallace
    walsh ward warren washington watkins watson weaver webb wells west white wilkinson williams
    wilson wood woods wright young
    aguilar alonso alvarez castillo castro chavez cruz delgado diaz dominguez fernandez flores
    garcia gomez gonzalez gutierrez hernandez herrera jimenez lopez martinez medina mendoza
    molina morales moreno munoz navarro ortiz perez ramirez ramos reyes rivera rodriguez rojas
    romero ruiz sanchez suarez torres vargas vasquez vazquez
    almeida alves andrade araujo barbosa cardoso carvalho costa dias fernandes ferreira freitas
    gomes goncalves lima lopes machado marques martins mendes moreira nascimento nunes oliveira
    pereira pinto ribeiro rocha rodrigues santos silva soares sousa souza teixeira vieira
    bauer becker braun fischer fuchs gruber hartmann hoffman hoffmann hofmann huber kaiser
    keller klein koch kohler konig krause krueger kruger lang lange lehmann maier mayer meier
    meyer mueller muller neumann richter schaefer schafer schmid schmidt schmitt schmitz
    schneider schroder schroeder schultz schulz schulze schwartz schwarz wagner weber wolf
    zimmerman zimmermann
    blanc bonnet dubois dupont durand fontaine fournier gagnon gauthier girard lambert lefebvre
    lefevre leroy mercier moreau petit rousseau roux roy tremblay
    bianchi colombo conti esposito ferrari gallo greco marino ricci romano rossi russo
    bakker berg boer bos dijk groot jansen janssen janssens jong meijer mulder peeters smit
    visser vos vries
    andersen andersson christensen eriksson gustafsson hansen jensen johansen johansson
    jorgensen karlsson korhonen larsen larsson makinen nielsen nieminen nilsson olsen olsson
    pedersen persson petersen pettersson rasmussen sorensen svensson virtanen
    benes blazek cermak cerny dolezal dvorak fiala hajek horak horvat horvath jelinek jovanovic
    kaminski kiss kolar kovac kovacs kovar kowalczyk kowalski kral kriz kucera lewandowski nagy
    navratil nemec novak novakova novotny nowak petrovic pokorny popa popescu pospisil prochazka
    ruzicka sedlacek svoboda svobodova szabo toth urban vanek varga vesely wisniewski wojcik
    zeman zielinski
    bondarenko ivanov ivanova kovalenko kozlov kuznetsov lebedev morozov novikov papadopoulos
    petrov petrova popov shevchenko smirnov sokolov volkov волков иванов иванова козлов кузнецов
    лебедев морозов новиков петров петрова попов смирнов соколов
    bui cai cao chan chang chen cheng cheung cho choi chu dang deng ding dong du fang feng gao
    guo han he ho hoang hsu hu huang huynh jang jiang jin jung kang kim lam lau le lee leung li
    liang lim lin liu lu luo ma ng nguyen pan park peng pham phan ren shen shin song su sun tan
    tang tian tran tsai vo vu wang wei wong wu xiao xie xu yang yao ye yoon yu yuan zeng zhang
    zhao zheng zhou zhu
    hayashi inoue ito kato kimura kobayashi matsumoto nakamura saito sasaki sato shimizu suzuki
    takahashi tanaka watanabe yamada yamaguchi yamamoto yoshida
    abdullah agarwal ahmad ahmed ali celik das demir desai devi gupta hassan hussain ibrahim
    islam iyer jain joshi kaur kaya khan kumar mehta mishra mohamed mohammed muhammad nair
    pandey patel rahman rao reddy sahin shah sharma singh verma yadav yilmaz
    """
)
"""The commonest of each large language."""

GIVEN_NAMES = _words(
    """
    adam alan albert alberto alex alexander alexandre andre andrea andreas andrew angel anna
    anne anthony antonio arthur augusto baptiste benjamin bernard brian bruno carl carlo carlos
    cesar charles chris christian christophe christopher claire claude daniel david dennis
    douglas eduardo edward elizabeth emmanuel eric felipe felix fernando francis francisco
    francois frank gabriel george gilbert guillaume hans henri henrique henry howard hugo ivan
    jack jacob jacques james jane jason javier jean jesus joao john jonathan jorge jose joseph
    juan jurgen karl keith kevin laurent lawrence louis lucas luis luiz manuel marc marcel marco
    marcos marek maria marie mario mark martin mary matthew michael michel miguel mike nicolas
    oliver pablo patrick paul paulo pavel pedro peter petr philip philippe pierre rafael ricardo
    richard robert roberto roger ryan samuel sean sergio simon stefan stephen steve steven
    thomas tomas victor vincent walter werner william yves
    """
)
"""Those that also stand last in a name, as a second given name or as a surname."""

NOT_NAMES = _words(
    """
    account accounts admin administrator alert alerts announce anonymous archive author bot bugs
    build center centre committee company coward customer daemon delivery department desk dev
    developer developers development email engineering forum full gmail google group guest help
    helpdesk info information institute last library list lists mail mailer mailing manager
    marketing master member name network news newsletter none notification notifications office
    online owner postmaster project root sales security sender server service services software
    staff student subsystem support system systems team tech technical test the tracker
    university unknown user users web webmaster yahoo
    """
)
"""Words that name a role, a body or a program."""
